package writer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// wantRefused checks that Open and every reader call a journal damaged, and that
// none of them changes it.
func wantRefused(t *testing.T, dir string, words ...string) {
	t.Helper()
	before := fixture.Contents(dir)
	_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
	fixture.WantDamage(t, err, words...)
	r := fixture.ReaderOf(dir)
	_, err = r.Check(t.Context(), fixture.ChainDef, daybook.CheckOptions{})
	fixture.WantDamage(t, err)
	if must.Get(r.Verify(t.Context(), daybook.VerifyOptions{})).OK {
		t.Fatal("verify passes")
	}
	if !maps.Equal(fixture.Contents(dir), before) {
		t.Fatal("the refused journal was changed")
	}
}

func TestRestartReplaysOnlyWhatFollowsTheSnapshot(t *testing.T) {
	dir := fixture.Killed(t, 250, 100, 200)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: 200, Replayed: 50})
	must.Do(j.Close())

	j = fixture.OpenChain(t, dir, fixture.SmallOptions())
	must.Equal(t, "the recovery after a clean close", j.Recovery(), daybook.Recovery{Snapshot: 250})
	must.Do(j.Close())
	before := fixture.Contents(dir)
	must.Do(fixture.OpenChain(t, dir, fixture.SmallOptions()).Close())
	if !maps.Equal(fixture.Contents(dir), before) {
		t.Fatal("opening and closing changed the journal")
	}
	fixture.WantWhole(t, fixture.ReaderOf(dir), 250)
}

func TestLastWriteCutAtEveryByte(t *testing.T) {
	const name = "input-00000000000000000000.log"
	source, acknowledged := t.TempDir(), t.TempDir()
	var start int
	var written []byte
	fixture.WithoutIdling(t, func(t *testing.T) {
		j := fixture.OpenChain(t, source, fixture.SmallOptions())
		fixture.SubmitThrough(j, 10)
		must.Do(os.CopyFS(acknowledged, os.DirFS(source)))
		start = int(fixture.StatusOf(j.Reader()).Input.Live.Bytes)
		fixture.SubmitThrough(j, 12)
		written = []byte(fixture.Contents(source)[name][:fixture.StatusOf(j.Reader()).Input.Live.Bytes])
	})

	random := rand.NewChaCha8([32]byte{1})
	for cut := start; cut < len(written); cut++ {
		noise := make([]byte, 200)
		must.Get(random.Read(noise))
		noise[0] = ^written[cut]
		for i, ending := range [][]byte{nil, make([]byte, 4096-cut), noise} {
			if !sweep.Picks(3*(cut-start)+i, 3*(len(written)-start), 7) {
				continue
			}
			dir, torn := fixture.CloneDir(t, acknowledged), slices.Concat(written[:cut], ending)
			must.Do(os.WriteFile(filepath.Join(dir, name), torn, 0o600))
			fixture.WantWhole(t, fixture.ReaderOf(dir), 10)

			opts, log := fixture.SmallOptions(), new(fixture.Log)
			opts.Logger = log.Logger()
			j := fixture.OpenChain(t, dir, opts)
			kept := string(bytes.TrimRight(torn[start:], "\x00"))
			must.Equal(t, "the side file", fixture.Contents(dir)[name+".torn-1"], kept)
			must.Equal(t, "whether it warned", log.Has("torn tail"), kept != "")
			fixture.SubmitThrough(j, 14)
			must.Do(j.Close())
			must.Do(fixture.OpenChain(t, dir, opts).Close())
			fixture.WantWhole(t, fixture.ReaderOf(dir), 14)
		}
	}
}

func TestSuccessorWithoutAWholeHeader(t *testing.T) {
	source := fixture.Killed(t, 130, 100)
	header := fixture.Contents(source)["input-00000000000000000000.log"][:segment.HeaderSize]
	for _, content := range []string{"", header[:20], header[:63], string(make([]byte, 4096)), header[:30] + string(make([]byte, 4000))} {
		dir := fixture.CloneDir(t, source)
		for _, name := range []string{"input-00000000000000000131.log", fmt.Sprintf("events-%020d.log", fixture.EventsThrough(130)+1)} {
			fixture.WriteFile(dir, name, content)
		}
		fixture.WantWhole(t, fixture.ReaderOf(dir), 130)
		fixture.SubmitThrough(fixture.OpenChain(t, dir, fixture.SmallOptions()), 300)
		fixture.WantWhole(t, fixture.ReaderOf(dir), 300)
	}
}

func TestDamageInTheLastSegmentIsNotItsEnd(t *testing.T) {
	const name = "input-00000000000000000000.log"
	source, live := t.TempDir(), t.TempDir()
	var batch, end int
	fixture.WithoutIdling(t, func(t *testing.T) {
		j := fixture.OpenChain(t, live, fixture.SmallOptions())
		fixture.SubmitThrough(j, 7)
		batch = int(fixture.StatusOf(j.Reader()).Input.Live.Bytes)
		fixture.SubmitThrough(j, 21)
		end = int(fixture.StatusOf(j.Reader()).Input.Live.Bytes)
		must.Do(os.CopyFS(source, os.DirFS(live)))
	})

	for what, offset := range map[string]int{"a batch's length": 0, "a record's length": 32, "a record's data": 50} {
		t.Run(what, func(t *testing.T) {
			dir := fixture.CloneDir(t, source)
			// With no event or snapshot, only the later batch's mark can tell.
			must.Do(os.Remove(fixture.Newest(fixture.Glob(dir, "events-*"))))
			fixture.FlipBit(filepath.Join(dir, name), batch+offset)
			wantRefused(t, dir, name, fmt.Sprintf("offset %d, seq 8", batch))
			inputs, err := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
			fixture.WantDamage(t, err, name)
			must.Equal(t, "the inputs read before it", len(inputs), 7)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // if it takes the damage for the end
			defer cancel()
			_, err = fixture.Collect(fixture.ReaderOf(dir).FollowInputs(ctx, 1))
			fixture.WantDamage(t, err, name)
		})
	}
	t.Run("the last batch, which only its events vouch for", func(t *testing.T) {
		dir := fixture.CloneDir(t, source)
		fixture.FlipBit(filepath.Join(dir, name), end-1)
		wantRefused(t, dir, name, "seq 15", "reached seq 21")
	})
}

func TestMissingOrForeignSegmentIsRefused(t *testing.T) {
	source, other := fixture.Killed(t, 400), fixture.Killed(t, 400)
	segments := fixture.StatusOf(fixture.ReaderOf(source)).Input.Segments
	middle := segments[2]
	for what, c := range map[string]struct {
		harm  func(dir string)
		words string
	}{
		"missing": {
			func(dir string) { must.Do(os.Remove(filepath.Join(dir, middle.File))) },
			fmt.Sprintf("seqs %d to %d", middle.FirstSeq, middle.LastSeq),
		},
		"the first missing": {
			func(dir string) { must.Do(os.Remove(filepath.Join(dir, segments[0].File))) },
			fmt.Sprintf("seqs 0 to %d", segments[0].LastSeq),
		},
		"the last missing": {
			func(dir string) { must.Do(os.Remove(fixture.Newest(fixture.Glob(dir, "input-*")))) },
			fmt.Sprintf("from %d on", segments[len(segments)-1].FirstSeq),
		},
		"foreign": {
			func(dir string) { fixture.WriteFile(dir, middle.File, fixture.Contents(other)[middle.File]) },
			fmt.Sprintf("foreign: its seqs from %d on", middle.FirstSeq),
		},
		"the first foreign": {
			func(dir string) {
				fixture.WriteFile(dir, segments[0].File, fixture.Contents(other)[segments[0].File])
			},
			segments[0].File + ": damage at offset 0, seq 0: the segment is foreign",
		},
		"swapped": {
			func(dir string) { fixture.WriteFile(dir, middle.File, fixture.Contents(dir)[segments[3].File]) },
			"misnamed",
		},
		"overlapping": {
			func(dir string) {
				name := fmt.Sprintf("input-%020d.log", middle.FirstSeq+3)
				fixture.WriteFile(dir, name, fixture.Contents(dir)[middle.File])
			},
			"overlaps",
		},
	} {
		t.Run(what, func(t *testing.T) {
			dir := fixture.CloneDir(t, source)
			c.harm(dir)
			wantRefused(t, dir, c.words)
		})
	}
}

func TestFilesOfTheSameJournalsOtherHistoryAreRefused(t *testing.T) {
	a, b := fixture.Fork(t)
	t.Run("segment", func(t *testing.T) {
		dir := fixture.CloneDir(t, a)
		must.Do(os.Remove(fixture.Newest(fixture.Glob(dir, "snapshots/*"))))
		name := filepath.Base(fixture.Glob(dir, "input-*")[4])
		fixture.WriteFile(dir, name, fixture.Contents(b)[name])
		wantRefused(t, dir, name, "another history")
	})
	t.Run("snapshot", func(t *testing.T) {
		dir, name := fixture.CloneDir(t, a), "snapshots/00000000000000000300.snap"
		fixture.WriteFile(dir, name, fixture.Contents(b)[name])
		wantRefused(t, dir, name, "does not hold the history")
	})
}

func TestWitnessBeyondTheInputsIsLoss(t *testing.T) {
	early := fixture.History(t, fixture.SmallOptions(), 10)
	late := fixture.CloneDir(t, early)
	j := fixture.OpenChain(t, late, fixture.SmallOptions())
	fixture.SubmitThrough(j, 21)
	must.Do(j.Reader().SetCursor(t.Context(), "reader", fixture.EventsThrough(21)))
	must.Do(j.Close())

	for name, words := range map[string]string{
		"snapshots/00000000000000000021.snap": "00021.snap shows that the log reached seq 21",
		"events-00000000000000000001.log":     "shows that the log reached seq 21",
		"cursors/reader":                      "inputs are lost",
	} {
		t.Run(name, func(t *testing.T) {
			dir := fixture.CloneDir(t, early)
			fixture.WriteFile(dir, name, fixture.Contents(late)[name])
			wantRefused(t, dir, "input-00000000000000000000.log", "seq 11", words)
		})
	}
}

func TestLostEventsAreMadeAgain(t *testing.T) {
	source := fixture.Killed(t, 400, 100)
	events := must.Get(fixture.Collect(fixture.ReaderOf(source).Events(t.Context(), 1)))
	for what, harm := range map[string]func(segments []string){
		"cut short": func(s []string) { must.Do(os.Truncate(fixture.Newest(s), 100)) },
		"missing segments": func(s []string) {
			for _, path := range s[len(s)-3:] {
				must.Do(os.Remove(path))
			}
		},
	} {
		t.Run(what, func(t *testing.T) {
			dir := fixture.CloneDir(t, source)
			harm(fixture.Glob(dir, "events-*"))
			left, _ := fixture.Collect(fixture.ReaderOf(dir).Events(t.Context(), 1))
			j := fixture.OpenChain(t, dir, fixture.SmallOptions())
			must.Equal(t, "the events regenerated", j.Recovery().Regenerated, uint64(len(events)-len(left)))
			if !slices.Equal(must.Get(fixture.Collect(j.Reader().Events(t.Context(), 1))), events) {
				t.Fatal("the regenerated events differ")
			}
			fixture.WantWhole(t, fixture.ReaderOf(dir), 400)
		})
	}
}

func TestEventLogThatEndsBeforeTheSnapshotIsRefused(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 300)
	must.Do(os.Truncate(fixture.Newest(fixture.Glob(dir, "events-*")), segment.HeaderSize))
	wantRefused(t, dir, "00300.snap shows", "repair")
	for _, path := range fixture.Glob(dir, "events-*") {
		must.Do(os.Remove(path))
	}
	wantRefused(t, dir, "00300.snap shows", "repair")
}

func TestBadSnapshotsAreSkipped(t *testing.T) {
	source, foreign := fixture.History(t, fixture.SmallOptions(), 100, 200, 300), fixture.History(t, fixture.SmallOptions(), 200)
	must.Get(fixture.ArchiveOffline(t, source))
	snapshots := fixture.Glob(source, "snapshots/*")
	for i, harm := range []func(){
		func() { fixture.FlipBit(snapshots[2], -1) },
		func() { must.Do(os.Rename(fixture.Newest(fixture.Glob(foreign, "snapshots/*")), snapshots[1])) },
		func() { must.Do(os.Truncate(snapshots[0], 10)) },
	} {
		harm()
		opts, log := fixture.SmallOptions(), new(fixture.Log)
		opts.Logger = log.Logger()
		j := fixture.OpenChain(t, fixture.CloneDir(t, source), opts)
		from := uint64(200 - 100*i)
		must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: from, Replayed: 300 - from})
		must.Equal(t, "whether it warned", log.Has(filepath.Base(snapshots[2-i])), true)
		must.Equal(t, "the kept snapshots", len(fixture.StatusOf(j.Reader()).Snapshots), 2-i)
		must.Equal(t, "verify's problems", len(must.Get(j.Reader().Verify(t.Context(), daybook.VerifyOptions{})).Problems), i+1)
		report, err := j.Reader().Check(t.Context(), fixture.ChainDef, daybook.CheckOptions{})
		fixture.WantDamage(t, err)
		must.Equal(t, "check's problems", len(report.Problems), i+1)
		must.Equal(t, "the inputs checked", report.Inputs, 300)
	}
}

type unrestorable struct{ fixture.Chain }

func (*unrestorable) Restore(io.Reader) error { return errors.New("not my format") }

func TestNewVersionReplaysFromTheOldestSnapshot(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 100, 200, 300)
	reopen := func(def daybook.Definition) daybook.Recovery {
		j := must.Get(daybook.Open(t.Context(), dir, def, fixture.SmallOptions()))
		must.Do(j.Close())
		return j.Recovery()
	}
	def := fixture.ChainDef
	def.Version = "2"
	must.Equal(t, "the first start", reopen(def), daybook.Recovery{Snapshot: 100, Replayed: 200})
	must.Equal(t, "the second start", reopen(def), daybook.Recovery{Snapshot: 300})

	def.Version, def.New = "3", func([]byte) (daybook.Machine, error) { return new(unrestorable), nil }
	must.Equal(t, "a start that can restore nothing", reopen(def), daybook.Recovery{Replayed: 300})
}

func TestOpenReadsNothingOlderThanItsSnapshot(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 400)
	fixture.FlipBit(fixture.Glob(dir, "input-*")[2], 500)
	fixture.FlipBit(fixture.Glob(dir, "events-*")[2], 500)
	j := fixture.OpenChain(t, dir, fixture.SmallOptions())
	must.Equal(t, "verify's problems", len(must.Get(j.Reader().Verify(t.Context(), daybook.VerifyOptions{})).Problems), 2)
}

func TestOpenRefusesByName(t *testing.T) {
	t.Run("a second writer", func(t *testing.T) {
		dir := t.TempDir()
		j := fixture.OpenChain(t, dir, fixture.SmallOptions())
		_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
		must.Fail(t, err, daybook.ErrLocked, dir, "LOCK")
		must.Do(j.Close())
		fixture.OpenChain(t, dir, fixture.SmallOptions())
	})
	t.Run("another machine's journal", func(t *testing.T) {
		dir, def := fixture.History(t, fixture.SmallOptions(), 5), fixture.ChainDef
		def.Name = "ledger"
		_, err := daybook.Open(t.Context(), dir, def, fixture.SmallOptions())
		must.Fail(t, err, daybook.ErrWrongMachine, `"chain"`, `"ledger"`)
		_, err = fixture.ReaderOf(dir).Check(t.Context(), def, daybook.CheckOptions{})
		must.Fail(t, err, daybook.ErrWrongMachine)
	})
	t.Run("somebody else's folder", func(t *testing.T) {
		dir := t.TempDir()
		must.Do(os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o600))
		_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
		must.Fail(t, err, daybook.ErrNoJournal, dir, "notes.txt")
		must.Equal(t, "the files in it", len(fixture.Contents(dir)), 1)
		_, err = daybook.OpenReader(dir, daybook.ReadOptions{})
		must.Fail(t, err, daybook.ErrNoJournal, dir)
	})
	t.Run("a newer format", func(t *testing.T) {
		source := fixture.History(t, fixture.SmallOptions(), 5)
		must.Do(fixture.ReaderOf(source).SetCursor(t.Context(), "c", 1))
		for pattern, size := range map[string]int{"input-*": 64, "events-*": 64, "snapshots/*": 76, "cursors/*": 44} {
			dir := fixture.CloneDir(t, source)
			path := fixture.Newest(fixture.Glob(dir, pattern))
			b := must.Get(os.ReadFile(path))
			b[8] = 3
			binary.LittleEndian.PutUint32(b[size-4:], segment.Checksum(0, b[:size-4]))
			must.Do(os.WriteFile(path, b, 0o600))
			_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, fixture.SmallOptions())
			must.Fail(t, err, nil, filepath.Base(path), "format version 3 is newer")
		}
	})
	t.Run("bad options", func(t *testing.T) {
		for words, opts := range map[string]daybook.Options{
			"segment size": {SegmentSize: 100}, "record size": {MaxRecordSize: -1}, "unknown codec": {Codec: "rar"},
			"keep": {KeepSnapshots: -1}, "setup": {MaxRecordSize: 1, Setup: []byte("long")},
		} {
			dir := filepath.Join(t.TempDir(), "journal")
			_, err := daybook.Open(t.Context(), dir, fixture.ChainDef, opts)
			must.Fail(t, err, nil, words)
			must.Equal(t, "the folders made", len(fixture.Glob(dir, ".")), 0)
		}
	})
}

func TestSetupIsKeptAndFilesArePrivate(t *testing.T) {
	dir, def := filepath.Join(t.TempDir(), "a", "b"), fixture.ChainDef
	var setups []string
	def.New = func(setup []byte) (daybook.Machine, error) {
		setups = append(setups, string(setup))
		return new(fixture.Chain), nil
	}
	for _, setup := range []string{"first", "second"} {
		opts := fixture.SmallOptions()
		opts.Setup = []byte(setup)
		j := must.Get(daybook.Open(t.Context(), dir, def, opts))
		fixture.SubmitThrough(j, 100)
		must.Do(j.Reader().SetCursor(t.Context(), "c", 100))
		must.Do(j.Close())
	}
	must.Equal(t, "the setups that New saw", strings.Join(slices.Compact(setups), ","), "first")
	must.Equal(t, "the stored setup", string(must.Get(fixture.ReaderOf(dir).Info(t.Context())).Setup), "first")

	must.Get(fixture.ArchiveOffline(t, dir))
	for _, path := range slices.Concat([]string{dir}, fixture.Glob(dir, "*"), fixture.Glob(dir, "*/*")) {
		if mode := must.Get(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, mode)
		}
	}
}
