package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
)

const (
	clusterDemoOrders, clusterDemoClients = 10_000, 16
	// clusterDemoPatience bounds each wait, so that a demo that is stuck says so.
	clusterDemoPatience = time.Minute
)

// A clusterDemo trades on three processes, and kills the leader halfway.
type clusterDemo struct {
	app    *command.App
	nodes  demoNodes
	killed *demoNode
	// seqs has the seq that each order was answered with.
	seqs   []uint64
	report clusterDemoReport
}

type clusterDemoReport struct {
	Dir       string  `json:"dir,omitempty"`
	Orders    int     `json:"orders"`
	Killed    string  `json:"killed"`
	Successor string  `json:"successor"`
	Pause     seconds `json:"pause_seconds"`
	CatchUp   seconds `json:"catch_up_seconds"`
	// Lost counts the answered orders that some node lacks, and Repeated the inputs beyond one for each order.
	Lost     int `json:"lost"`
	Repeated int `json:"repeated"`
	// Checkpoint is the end of the event log, with its running checksum, which all three share.
	Checkpoint string `json:"checkpoint"`
}

func (r *clusterDemoReport) WriteText(w io.Writer) {
	if r.Dir != "" {
		fmt.Fprintf(w, "\nThe nodes' folders and logs are in %s.\n", r.Dir)
	}
}

func runClusterDemo(ctx context.Context, app *command.App, dir string, report clusterDemoReport) (err error) {
	// The nodes take a SIGHUP for a call to reload, and would outlive the terminal.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	d := &clusterDemo{app: app, report: report, seqs: make([]uint64, report.Orders)}
	if d.nodes, err = planNodes(dir); err != nil {
		return err
	}
	for _, n := range d.nodes {
		defer n.kill()
	}
	for _, step := range []func(context.Context) (string, error){d.form, d.trade, d.rejoin, d.audit} {
		told, err := step(ctx)
		if err != nil {
			return errors.Join(ctx.Err(), err)
		}
		if !app.JSON {
			if _, err := fmt.Fprint(app.Stdout, told); err != nil {
				return err
			}
		}
	}
	return app.Print(&d.report)
}

func (d *clusterDemo) form(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterDemoPatience)
	defer cancel()
	began := time.Now()
	ready, waiting := errgroup.WithContext(ctx)
	for _, n := range d.nodes {
		if err := n.start(); err != nil {
			return "", err
		}
	}
	for _, n := range d.nodes {
		ready.Go(func() error { return n.awaitReady(waiting) })
	}
	if err := ready.Wait(); err != nil {
		return "", err
	}
	leader, err := d.nodes.leader(ctx, d.nodes[0])
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("1. Three processes, a, b and c, formed a cluster in %s, and %s leads.\n   %d clients now send %s through a load balancer.\n\n",
		command.Elapsed(time.Since(began)), leader.name, clusterDemoClients, command.Plural(d.report.Orders, "order")), nil
}

var demoSymbol = exchange.MustName("DEMO")

// demoOrder buys or sells by turns, so that the orders trade.
func demoOrder(i int) []byte {
	c := exchange.Command{
		Type: exchange.Order, Account: exchange.MustName("BUYER"), ID: uint64(i) + 1, Symbol: demoSymbol,
		Side: exchange.Buy, Price: 100 * exchange.One, Qty: exchange.One, TIF: exchange.GTC,
	}
	if i%2 == 1 {
		c.Account, c.Side = exchange.MustName("SELLER"), exchange.Sell
	}
	return c.Append(nil)
}

func (d *clusterDemo) trade(ctx context.Context) (string, error) {
	balancer := d.nodes.balancer(clusterDemoClients)
	defer balancer.CloseIdleConnections()
	service, err := client.New("http://localhost", client.Options{Transport: balancer, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return "", err
	}
	work, working := errgroup.WithContext(ctx)
	submit := func(input []byte) (uint64, error) {
		ctx, cancel := context.WithTimeout(working, clusterDemoPatience)
		defer cancel()
		result, err := service.Submit(ctx, input)
		return result.Seq, err
	}
	list := exchange.Command{Type: exchange.List, Symbol: demoSymbol, Tick: exchange.One, Lot: exchange.One}
	if _, err := submit(list.Append(nil)); err != nil {
		return "", err
	}
	progress := d.app.Progress("trading", int64(len(d.seqs)))
	defer progress.End()
	var next atomic.Int64
	var silence longestSilence
	for range clusterDemoClients {
		work.Go(func() (err error) {
			for i := int(next.Add(1) - 1); i < len(d.seqs) && err == nil; i = int(next.Add(1) - 1) {
				if d.seqs[i], err = submit(demoOrder(i)); err == nil && i == len(d.seqs)/2 {
					err = d.killLeader(working, &silence)
				}
				silence.interrupt()
				progress.Add(1)
			}
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return "", err
	}
	survivor := d.nodes[0]
	if survivor == d.killed {
		survivor = d.nodes[1]
	}
	successor, err := d.nodes.leader(ctx, survivor)
	if err != nil {
		return "", err
	}
	d.report.Killed, d.report.Successor, d.report.Pause = d.killed.name, successor.name, seconds(silence.longest)
	return fmt.Sprintf("2. Halfway, the leader %s was killed with SIGKILL, and %s took over.\n   Service paused for %s, the longest time from then on in which no client got an answer.\n\n",
		d.killed.name, successor.name, command.Elapsed(silence.longest)), nil
}

func (d *clusterDemo) killLeader(ctx context.Context, silence *longestSilence) (err error) {
	if d.killed, err = d.nodes.leader(ctx, d.nodes[0]); err == nil {
		silence.begin()
		d.killed.kill()
	}
	return err
}

// A longestSilence measures the longest time between two answers, once it has begun.
type longestSilence struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
}

func (s *longestSilence) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = time.Now()
}

func (s *longestSilence) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.last.IsZero() {
		s.longest, s.last = max(s.longest, time.Since(s.last)), time.Now()
	}
}

func (d *clusterDemo) rejoin(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterDemoPatience)
	defer cancel()
	began := time.Now()
	if err := d.killed.start(); err != nil {
		return "", err
	}
	if err := d.killed.awaitReady(ctx); err != nil {
		return "", err
	}
	d.report.CatchUp = seconds(time.Since(began))
	return fmt.Sprintf("3. %s was started again, and caught up in %s.\n\n", d.killed.name, command.Elapsed(time.Since(began))), nil
}

// audit looks for every answered order in each node's own folder.
func (d *clusterDemo) audit(ctx context.Context) (string, error) {
	for _, n := range d.nodes {
		// A read through a node returns once its folder has all that was answered.
		resp, err := n.get(ctx, "/v1/events?limit=1")
		if err != nil {
			return "", err
		}
		resp.Body.Close()
	}
	for _, n := range d.nodes {
		end, err := d.auditFolder(ctx, n.dir)
		if err != nil {
			return "", err
		}
		if d.report.Checkpoint != "" && end.String() != d.report.Checkpoint {
			return "", fmt.Errorf("the events of %s end at %s, and another node's at %s", n.name, end, d.report.Checkpoint)
		}
		d.report.Checkpoint = end.String()
	}
	if d.report.Lost > 0 || d.report.Repeated > 0 {
		return "", fmt.Errorf("%s lost, and %d applied twice", command.Plural(d.report.Lost, "answered order"), d.report.Repeated)
	}
	return fmt.Sprintf("4. Nothing was lost. Each node's folder has all %s, once each, at the seqs that the clients were told.\n   All three event logs end at %s.\n",
		command.Plural(len(d.seqs), "order"), d.report.Checkpoint), nil
}

func (d *clusterDemo) auditFolder(ctx context.Context, dir string) (end daybook.Checkpoint, _ error) {
	reader, err := daybook.OpenReader(dir, daybook.ReadOptions{})
	if err != nil {
		return end, err
	}
	orderAt := make(map[uint64]int, len(d.seqs))
	for i, seq := range d.seqs {
		orderAt[seq] = i
	}
	found, others := 0, 0
	for input, err := range reader.Inputs(ctx, 2) { // the first lists the symbol
		if err != nil {
			return end, err
		}
		if i, answered := orderAt[input.Seq]; answered && bytes.Equal(input.Data, demoOrder(i)) {
			found++
		} else {
			others++
		}
	}
	d.report.Lost, d.report.Repeated = max(d.report.Lost, len(d.seqs)-found), max(d.report.Repeated, others)
	status, err := reader.Status(ctx, daybook.StatusOptions{})
	if err != nil {
		return end, err
	}
	return reader.CheckpointAt(ctx, status.Events.LastSeq)
}
