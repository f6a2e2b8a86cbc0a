package exchange

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestSnapshotIgnoresLaterCommands(t *testing.T) {
	e, _ := busyEngine(t, expiryCommands...)
	want := snapshotBytes(t, e)
	frozen, err := e.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	apply(t, e, mustParse(t, `{"type":"order","account":"D","id":1,"symbol":"X","side":"buy","qty":9}`).Command)
	applyAt(t, e, timerCommand(t, e), e.NextTimer())
	apply(t, e, mustParse(t, `{"type":"halt","symbol":"X"}`).Command)

	var got bytes.Buffer
	if _, err := frozen.WriteTo(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("the frozen state changed: %v\n got %x\nwant %x", err, got.Bytes(), want)
	}
}

func TestSnapshotPassesOnIOErrors(t *testing.T) {
	e, _ := busyEngine(t)
	frozen, err := e.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	r, w := io.Pipe()
	r.Close()
	if _, err := frozen.WriteTo(w); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("WriteTo = %v", err)
	}
	// A reader may well report a bad checksum only at the end.
	failing := io.MultiReader(bytes.NewReader(snapshotBytes(t, e)), iotest.ErrReader(iotest.ErrTimeout))
	if err := newEngine(e.setup).Restore(failing); !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("Restore = %v", err)
	}
}

func TestRestoreRefusesDamage(t *testing.T) {
	e, _ := busyEngine(t)
	// The places of some words in this snapshot, which has one bid and one ask.
	const version, window, tick, bidPrice, askAccount, askID, recentCount = 0, 2, 7, 15, 17, 19, 22
	checkRefusals(t, e, map[string]map[int]uint64{
		"version 3":            {version: 3},
		"taken with the setup": {window: 4},
		"is malformed":         {tick: 0},
		"would refuse":         {bidPrice: 1},
		"is crossed":           {bidPrice: uint64(11 * One)},
		"is open twice":        {askAccount: 'A', askID: 1},
		"bytes follow":         {recentCount: 2},
		"unexpected EOF":       {recentCount: 1 << 60},
	})
}

func TestRestoreRefusesDamagedExpiries(t *testing.T) {
	e, _ := busyEngine(t, expiryCommands...)
	// The snapshot ends with a count, and the four words of order 5 and of order 4.
	end := len(snapshotBytes(t, e)) / wordSize
	count, firstID, firstTime, secondTime := end-9, end-6, end-5, end-1
	checkRefusals(t, e, map[string]map[int]uint64{
		"bytes follow":  {0: layoutPlain},
		"it has none":   {count: 0},
		"is not open":   {firstID: 6},
		"expires twice": {firstID: 4},
		"out of range":  {firstTime: 1 << 63},
		"expires later": {secondTime: 1},
	})
}

// checkRefusals cuts the snapshot of e at every byte, and overwrites the words of each damage
// by their places. A damage's key is a part of the error that it must give.
func checkRefusals(t *testing.T, e *Engine, damages map[string]map[int]uint64) {
	t.Helper()
	sound := snapshotBytes(t, e)
	for size := range sound {
		if err := newEngine(e.setup).Restore(bytes.NewReader(sound[:size])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut to %d bytes: %v", size, err)
		}
	}
	for want, words := range damages {
		damaged := slices.Clone(sound)
		for place, word := range words {
			le.PutUint64(damaged[place*wordSize:], word)
		}
		if err := newEngine(e.setup).Restore(bytes.NewReader(damaged)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever restores is canonical, and gives an engine that works.
func FuzzRestore(f *testing.F) {
	busy, _ := busyEngine(f)
	f.Add(snapshotBytes(f, busy))
	expiring, _ := busyEngine(f, expiryCommands...)
	f.Add(snapshotBytes(f, expiring))
	f.Fuzz(func(t *testing.T, data []byte) {
		e := newEngine(busy.setup)
		if e.Restore(bytes.NewReader(data)) != nil {
			return
		}
		if again := snapshotBytes(t, e); !bytes.Equal(again, data) {
			t.Fatalf("restored %x, and wrote %x", data, again)
		}
		for _, text := range everyCommand {
			apply(t, e, mustParse(t, text).Command)
		}
		for e = restart(t, e); !e.NextTimer().IsZero(); {
			if events := applyAt(t, e, timerCommand(t, e), e.NextTimer()); events[0].Reason != Expired {
				t.Fatalf("a timer gave %+v", events)
			}
		}
	})
}
