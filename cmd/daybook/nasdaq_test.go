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
)

const (
	aapl = "AAPL_2012-06-21_34200000_37800000_message_50.csv"
	amzn = "AMZN_2012-06-21_34200000_57600000_message_1.csv"
)

type loaded struct{ Commands, Events, Skipped int }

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

// The expected figures come from an independent price-time model.
func TestRealOrderFlowGivesKnownFigures(t *testing.T) {
	type figures struct{ commands, skipped, trades, rejected, open int }
	for name, want := range map[string]figures{
		aapl: {commands: 89_785, skipped: 2_213, trades: 4_104, rejected: 76, open: 380},
		amzn: {commands: 52_000, skipped: 5_516, trades: 18_247, rejected: 7_136, open: 1_536},
	} {
		j, path := newJournal(t), samplePath(t, name)
		load := loadSample(j, path)
		events := parseEvents(t, j.run("cat", "events"))
		got := figures{load.Commands, load.Skipped, len(ofType(events, "trade")), len(ofType(events, "rejected")), openOrders(events)}
		if got != want || load.Events != len(events) {
			t.Errorf("%s: got %+v and %d of %d events, want %+v", name, got, len(events), load.Events, want)
		}
		if name != aapl {
			continue // a level-1 file lacks most cancels, so its trades cannot be NASDAQ's
		}

		if exact, all := executionsMatched(t, path, events); exact != 3_989 || all != 4_055 {
			t.Errorf("%d of %d executions gave NASDAQ's trade, want 3989 of 4055", exact, all)
		}
		status := result[daybook.Status](j, "status")
		for _, log := range []daybook.LogStatus{status.Input, status.Events} {
			if log.Archived.Bytes < log.Live.Bytes {
				t.Errorf("less than half is archived: %+v", log)
			}
		}
		j.sound()
	}
}

func TestArchivingChangesNothingThatIsRead(t *testing.T) {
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
	must(t, err)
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
		must(t, err)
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
	must(j.t, err)
	return content
}

// An event is a line of `cat events`, read as a client would.
type event struct {
	Type         string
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
		must(t, json.Unmarshal([]byte(line), e))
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
				if left[o].Sub(left[o], &e.Qty).Sign() == 0 {
					delete(left, o)
				}
			}
		}
	}
	return len(left)
}

// executionsMatched counts the file's executions of orders that it shows, and those
// of them that gave a trade with the row's maker, price and size.
func executionsMatched(t *testing.T, path string, events []*event) (exact, all int) {
	content, err := os.ReadFile(path)
	must(t, err)
	var executions [][]string
	submitted := map[string]bool{}
	for line := range strings.Lines(string(content)) {
		row := strings.Split(line, ",")
		if typ, id := row[1], row[2]; typ == "1" {
			submitted[id] = true
		} else if typ == "4" && submitted[id] {
			executions = append(executions, row)
		}
	}

	for _, e := range events {
		if e.Type == "accepted" && e.Account == "takers" {
			all++
		} else if e.Type == "trade" && e.TakerAccount == "takers" {
			row, price := executions[all-1], new(big.Rat).Mul(&e.Price, big.NewRat(10_000, 1))
			if slices.Equal(row[2:5], []string{e.MakerID.String(), e.Qty.RatString(), price.RatString()}) {
				exact++
			}
		}
	}
	return exact, all
}
