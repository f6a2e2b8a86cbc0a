package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

const (
	aapl = "AAPL_2012-06-21_34200000_37800000_message_50.csv"
	amzn = "AMZN_2012-06-21_34200000_57600000_message_1.csv"
)

type loaded struct{ Commands, Events, Skipped, Withdrawn, Expired int }

func samplePath(t *testing.T, name string) string {
	dir := os.Getenv("DAYBOOK_DATA")
	if dir == "" {
		t.Skip("set DAYBOOK_DATA to a folder with LOBSTER's AAPL and AMZN samples")
	}
	if testing.Short() {
		t.Skip("loads real order flow")
	}
	return filepath.Join(dir, name)
}

func loadSample(j journal, path string, flags ...string) loaded {
	return result[loaded](j, append([]string{"load", path, "--segment-size", "256KiB", "--snapshot-every", "10000"}, flags...)...)
}

func TestRealOrderFlowGivesExactlyItsExecutions(t *testing.T) {
	j := newJournal(t)
	var fills []fill
	open := 0
	for _, want := range []struct {
		name              string
		trades, withdrawn int
	}{{amzn, 5_903, 8_381}, {aapl, 4_055, 0}} {
		if want.name == amzn && !sweep.Full() {
			continue
		}
		path := samplePath(t, want.name)
		content, err := os.ReadFile(path)
		must.Succeed(t, err)
		model, load := modelOf(t, string(content)), loadSample(j, path)
		if len(model.fills) != want.trades || model.lost != want.withdrawn || load.Withdrawn != want.withdrawn {
			t.Errorf("the model has %d trades and %d lost orders, and load withdrew %d, want %+v", len(model.fills), model.lost, load.Withdrawn, want)
		}
		fills, open = append(fills, model.fills...), open+len(model.open)
	}
	events := parseEvents(t, j.run("cat", "events"))
	wantFills(t, events, fills)
	if got := openOrders(events); got != open {
		t.Errorf("%d orders are open, want %d", got, open)
	}

	status := result[daybook.Status](j, "status")
	for _, log := range []daybook.LogStatus{status.Input, status.Events} {
		if log.Archived.Bytes < log.Live.Bytes {
			t.Errorf("less than half is archived: %+v", log)
		}
	}
	j.sound()
}

func TestArchivingChangesNothingThatIsRead(t *testing.T) {
	sweep.OnlyInFull(t)
	j := newJournal(t)
	loadSample(j, samplePath(t, aapl), "--no-archive")
	read := func() []string { return []string{j.run("cat", "input"), j.run("cat", "events"), j.sound().SHA256} }
	before, originals := read(), map[string][]byte{}
	for _, s := range j.segments() {
		originals[s.File] = j.readFile(s.File)
	}

	if n := result[daybook.ArchiveReport](j, "archive").Archived; n < len(originals)/2 {
		t.Fatalf("archived %d of %d segments", n, len(originals))
	}
	for _, s := range j.segments() {
		if s.Where == "archive" {
			t.Run(s.File, func(t *testing.T) {
				compareWithGzip(t, j.readFile(s.File), originals[strings.TrimSuffix(filepath.Base(s.File), ".gz")])
			})
		}
	}
	for _, c := range codec.All {
		j.run("archive", "--rewrite", "--codec", c.Name)
		if !slices.Equal(read(), before) {
			t.Errorf("cat or check gives something else from %s archives", c.Name)
		}
	}

	clone := newJournal(t)
	clone.start("load", "-").send(before[0]).hangUp().finish(0)
	if clone.run("cat", "events") != before[1] || clone.sound().SHA256 != before[2] {
		t.Error("loading the printed inputs gives other events")
	}
}

func compareWithGzip(t *testing.T, archive, segment []byte) {
	unpacker, err := gzip.NewReader(bytes.NewReader(archive))
	must.Succeed(t, err)
	if unpacked, err := io.ReadAll(unpacker); err != nil || !bytes.Equal(unpacked, segment) {
		t.Errorf("compress/gzip does not give the segment back: %v", err)
	}

	if _, err := exec.LookPath("gzip"); err != nil {
		t.Skip("no gzip program to compare with")
	}
	filter := func(flag string, input []byte) []byte {
		cmd := exec.Command("gzip", flag)
		cmd.Stdin = bytes.NewReader(input)
		out, err := cmd.Output()
		must.Succeed(t, err)
		return out
	}
	if !bytes.Equal(filter("-d", archive), segment) {
		t.Error("gunzip does not give the segment back")
	}
	if plain := len(filter("-6", segment)); len(archive)*100 > plain*103 {
		t.Errorf("the archive has %d bytes, over 3%% more than the %d of gzip -6", len(archive), plain)
	}
}

func (j journal) segments() []daybook.Segment {
	status := result[daybook.Status](j, "status", "--segments")
	return slices.Concat(status.Input.Segments, status.Events.Segments)
}

func (j journal) readFile(name string) []byte {
	content, err := os.ReadFile(filepath.Join(j.dir, name))
	must.Succeed(j.t, err)
	return content
}

// An event is a line of `cat events`, read as a client would.
type event struct {
	Type, Side   string
	Account      string
	ID           json.Number
	Price, Qty   big.Rat
	MakerAccount string      `json:"maker_account"`
	MakerID      json.Number `json:"maker_id"`
	TakerAccount string      `json:"taker_account"`
	TakerID      json.Number `json:"taker_id"`
}

func parseEvents(t *testing.T, lines string) (events []*event) {
	for line := range strings.Lines(lines) {
		e := new(event)
		must.Succeed(t, json.Unmarshal([]byte(line), e))
		events = append(events, e)
	}
	return events
}

func ofType(events []*event, typ string) []*event {
	return slices.DeleteFunc(slices.Clone(events), func(e *event) bool { return e.Type != typ })
}

// openOrders counts the orders that the events leave with some quantity.
func openOrders(events []*event) int {
	type order struct {
		account string
		id      json.Number
	}
	left := map[order]*big.Rat{}
	for _, e := range events {
		switch e.Type {
		case "accepted", "reduced":
			left[order{e.Account, e.ID}] = new(big.Rat).Set(&e.Qty)
		case "cancelled":
			delete(left, order{e.Account, e.ID})
		case "trade":
			for _, o := range []order{{e.MakerAccount, e.MakerID}, {e.TakerAccount, e.TakerID}} {
				if left[o] != nil && left[o].Sub(left[o], &e.Qty).Sign() <= 0 {
					delete(left, o)
				}
			}
		}
	}
	return len(left)
}
