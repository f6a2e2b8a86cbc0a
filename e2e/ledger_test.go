package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/daybook/daybook"
	goclient "github.com/daybook/daybook/client"
)

// A userProgram is a machine's own binary, with a journal, an address and an operator's key.
type userProgram struct {
	t                            *testing.T
	path, dir, addr, keys, token string
}

// buildProgram builds a package or a file, named from the root of the checkout.
func buildProgram(t *testing.T, name, source string) *userProgram {
	home := t.TempDir()
	p := &userProgram{
		t: t, path: filepath.Join(home, name), dir: filepath.Join(home, "journal"), keys: filepath.Join(home, "keys.toml"), addr: loopback(freePort(t)),
	}
	build := exec.Command("go", "build", "-C", "..", "-trimpath", "-o", p.path, source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, out)
	}
	key := start(t, nil, p.path, "key", "--operator")
	must(t, os.WriteFile(p.keys, []byte(key.wait(0)), 0o600))
	p.token = key.stderr.String()
	return p
}

func (p *userProgram) start(args ...string) *process {
	return start(p.t, nil, p.path, append(args, "--dir", p.dir)...)
}

func (p *userProgram) serve() *process {
	return p.start("serve", "--listen", p.addr, "--keys", p.keys, "--snapshot-every", "500", "--segment-size", "64KiB")
}

func (p *userProgram) client() *goclient.Client {
	c, err := goclient.New("http://"+p.addr, goclient.Options{Token: p.token, Logger: slog.New(slog.DiscardHandler)})
	must(p.t, err)
	p.t.Cleanup(c.Close)
	return c
}

func (p *userProgram) get(path string) string {
	req, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+p.addr+path, nil)
	must(p.t, err)
	req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(p.token))
	resp, err := http.DefaultClient.Do(req)
	must(p.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		p.t.Fatalf("GET %s gave %s, %v: %s", path, resp.Status, err, body)
	}
	return string(body)
}

// payers send payments from the bank to the shop. Each has an amount of its own, by which it
// is known in the events.
type payers struct {
	client *goclient.Client
	// amounts counts the payments that were begun, and answered the calls that have returned.
	amounts, answered, repeats atomic.Int64
	done                       atomic.Bool

	mu sync.Mutex
	// told has the events that the answers had, by their seq.
	told map[uint64]string
}

func (p *payers) run(ctx context.Context) error {
	for !p.done.Load() {
		var err error
		switch rand.IntN(4) {
		case 0:
			_, err = p.send(ctx, p.payment(""))
		case 1:
			_, err = p.send(ctx, p.payment(""), p.payment(""), p.payment(`,"type":"hold","seconds":1`), p.payment(""))
		case 2:
			_, err = p.send(ctx, p.payment(`,"type":"hold","seconds":1`))
		case 3:
			var held daybook.Result
			if held, err = p.send(ctx, p.payment(`,"type":"hold","seconds":1`)); err == nil {
				_, err = p.send(ctx, fmt.Appendf(nil, `{"type":"capture","to":"shop","hold":%d}`, held.Seq))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *payers) payment(fields string) []byte {
	return fmt.Appendf(nil, `{"from":"bank","to":"shop","cents":%d%s}`, p.amounts.Add(1), fields)
}

// send returns the first input's result.
func (p *payers) send(ctx context.Context, inputs ...[]byte) (_ daybook.Result, err error) {
	results := make([]daybook.Result, 1)
	if len(inputs) == 1 {
		results[0], err = p.client.Submit(ctx, inputs[0])
	} else {
		results, err = p.client.SubmitBatch(ctx, "", inputs)
	}
	if err != nil {
		return daybook.Result{}, err
	}
	p.answered.Add(1)
	if results[0].Repeat {
		p.repeats.Add(1)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, result := range results {
		p.told[result.Events[0].Seq] = string(result.Events[0].Data)
	}
	return results[0], nil
}

// followUntil returns the events up to the one that last accepts. Every 5,000 events it starts
// again from the text of its checkpoint, as a restarted reader would.
func followUntil(ctx context.Context, c *goclient.Client, last func(data string) bool) (events []daybook.Event, _ error) {
	for stored := ""; ; {
		from, err := daybook.ParseCheckpoint(stored)
		if err != nil {
			return nil, err
		}
		for event, err := range c.Follow(ctx, from) {
			events, stored = append(events, event.Event), event.Checkpoint.String()
			if err != nil || last(string(event.Data)) {
				return events, err
			}
			if len(events)%5000 == 0 {
				break
			}
		}
	}
}

// TestLedger kills the example service again and again, under clients that only retry.
func TestLedger(t *testing.T) {
	const kills = 12
	ledger := buildProgram(t, "ledger", "./examples/ledger")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var following, paying sync.WaitGroup
	defer func() {
		cancel()
		paying.Wait()
		following.Wait()
	}()

	s, p := ledger.serve(), &payers{client: ledger.client(), told: map[uint64]string{}}
	first := p.payment("")
	firstResult, err := p.client.SubmitOnce(ctx, "first", first)
	must(t, err)
	var seen []daybook.Event
	var errFollow error
	follower := ledger.client()
	following.Go(func() {
		seen, errFollow = followUntil(ctx, follower, func(data string) bool { return strings.HasPrefix(data, `{"type":"expired","from":"bank","to":"late"`) })
	})
	for range 16 {
		paying.Go(func() {
			if err := p.run(ctx); err != nil {
				t.Error(err)
			}
		})
	}

	killed := 0
	// Only a kill between an input's fsync and its answer tests the keys, so it may take a few more.
	for ; (killed < kills || killed < 3*kills && p.repeats.Load() == 0) && !t.Failed(); killed++ {
		goal := p.answered.Load() + 1 + rand.Int64N(3000)
		s.await("more answers", func() error {
			if p.answered.Load() < goal && !t.Failed() {
				return errors.New("the payers are still waiting")
			}
			return nil
		})
		s.kill()
		if killed%3 == 0 { // and again, at some point of its start
			s = ledger.serve()
			time.Sleep(rand.N(100 * time.Millisecond))
			s.kill()
		}
		s = ledger.serve()
	}
	p.done.Store(true)
	paying.Wait()

	// This hold runs out after all others, while no service runs. No input follows it.
	late, err := p.client.Submit(ctx, fmt.Appendf(nil, `{"type":"hold","from":"bank","to":"late","cents":%d,"seconds":2}`, p.amounts.Add(1)))
	must(t, err)
	s.kill()
	time.Sleep(time.Until(late.Time.Add(2 * time.Second)))
	s = ledger.serve()
	following.Wait()
	must(t, errFollow)

	shop := wantEachPaymentOnce(t, seen, p)
	if p.repeats.Load() == 0 {
		t.Errorf("no answer was repeated in %d kills, so the keys were not tested", killed)
	}
	for account, want := range map[string]int64{"shop": shop, "bank": -shop, "late": 0} {
		if got := gjson.Get(ledger.get("/v1/balances/"+account), "cents").Int(); got != want {
			t.Errorf("%s has %d cents, want %d", account, got, want)
		}
	}
	again, err := p.client.SubmitOnce(ctx, "first", first)
	if err != nil || !again.Repeat || again.Seq != firstResult.Seq {
		t.Errorf("the first payment, sent again, gives %+v, %v", again, err)
	}
	if page := ledger.get("/"); !strings.Contains(page, "<html") {
		t.Errorf("the console is %.200q", page)
	}
	s.stop()
	status := ledger.start("status", "--json").wait(0)
	if last := gjson.Get(status, "events.last_seq").Int(); last != int64(len(seen)) {
		t.Errorf("the follower saw %d events, and the journal has %d", len(seen), last)
	}
	ledger.start("verify").wait(0)
	t.Logf("%d payments through %d kills under load, with %d answers repeated: %s", p.amounts.Load(), killed, p.repeats.Load(), ledger.start("check").wait(0))
}

// wantEachPaymentOnce checks what the follower saw, and returns the cents that reached the shop.
func wantEachPaymentOnce(t *testing.T, seen []daybook.Event, p *payers) (posted int64) {
	lives, expiries := map[int64]string{}, map[int64]time.Time{}
	for i, event := range seen {
		told, answered := p.told[event.Seq]
		if event.Seq != uint64(i+1) || answered && told != string(event.Data) {
			t.Fatalf("the follower's event number %d has the seq %d and is %s, and a payer was told %s", i+1, event.Seq, event.Data, told)
		}
		delete(p.told, event.Seq)
		fields := gjson.ParseBytes(event.Data)
		kind, cents := fields.Get("type").String(), fields.Get("cents").Int()
		lives[cents] += " " + kind
		switch expires, held := expiries[cents]; {
		case kind == "held" && held, strings.HasSuffix(lives[cents], " posted posted"):
			t.Fatalf("the payment of %d cents was applied twice: it has the events [%s ]", cents, lives[cents])
		case kind == "held":
			expiries[cents] = fields.Get("expires").Time()
		case kind == "expired" && !event.Time.Equal(expires), kind == "posted" && held && !event.Time.Before(expires):
			t.Fatalf("a hold that lasts until %v gave %s at %v", expires, event.Data, event.Time)
		case kind == "posted":
			posted += cents
		}
	}
	if len(p.told) > 0 {
		t.Fatalf("%d events were in answers, and are not in the journal", len(p.told))
	}
	for cents := range p.amounts.Load() {
		if life := lives[cents+1]; life != " posted" && life != " held posted" && life != " held expired" {
			t.Fatalf("the payment of %d cents has the events [%s ]", cents+1, life)
		}
	}
	return posted
}

// TestPanic has one input panic among others, which must not notice.
func TestPanic(t *testing.T) {
	fragile := buildProgram(t, "fragile", "e2e/testdata/fragile/main.go")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s, c := fragile.serve(), fragile.client()
	count := func(n int) {
		for range n {
			result, err := c.Submit(ctx, []byte("visit"))
			if err != nil || string(result.Events[0].Data) != fmt.Sprint(result.Seq) {
				t.Errorf("a good input gives %+v, %v", result, err)
				return
			}
		}
	}
	count(700) // so that the machine is rebuilt from a snapshot and a replay
	var others sync.WaitGroup
	others.Go(func() { count(300) })
	defer others.Wait()
	_, err := c.Submit(ctx, []byte("poison"))
	first, ok := errors.AsType[*daybook.PanicError](err)
	if !ok || !strings.Contains(first.Reason, "poisoned") || !strings.Contains(first.Stack, "(*counter).Apply") {
		t.Fatalf("the poison gives %v", err)
	}
	_, err = c.Submit(ctx, []byte("poison"))
	if second, ok := errors.AsType[*daybook.PanicError](err); !ok || !second.Repeat {
		t.Errorf("the same poison again gives %v", err)
	}
	others.Wait()
	count(1)

	saved, err := os.ReadFile(filepath.Join(fragile.dir, first.File))
	if status := fragile.get("/v1/status"); err != nil || string(saved) != "poison" || gjson.Get(status, "panics.0.file").String() != first.File {
		t.Errorf("the saved input is %q, %v, and the status is %s", saved, err, status)
	}
	s.stop()
	if report := fragile.start("check").wait(0); !strings.Contains(report, "1,001 inputs") {
		t.Errorf("the check says %s", report)
	}
}
