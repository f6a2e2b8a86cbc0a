package daybook_test

import (
	"bytes"
	"context"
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

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/segment"
)

func newest(paths []string) string { return paths[len(paths)-1] }

// wantRefused checks that Open and every reader call a journal damaged, and that
// none of them changes it.
func wantRefused(t *testing.T, dir string, words ...string) {
	t.Helper()
	before := contents(dir)
	_, err := Open(t.Context(), dir, chainDef, smallOptions())
	wantDamage(t, err, words...)
	r := readerOf(dir)
	_, err = r.Check(t.Context(), chainDef, CheckOptions{})
	wantDamage(t, err)
	if must(r.Verify(t.Context(), VerifyOptions{})).OK {
		t.Fatal("verify passes")
	}
	if !maps.Equal(contents(dir), before) {
		t.Fatal("the refused journal was changed")
	}
}

// killed returns what killing a writer leaves after last inputs, with a snapshot
// after each of the others.
func killed(t *testing.T, last uint64, snapshots ...uint64) string {
	t.Helper()
	dir := history(t, smallOptions(), snapshots...)
	submitThrough(openChain(t, dir, smallOptions()), last)
	return cloneDir(t, dir)
}

func TestRestartReplaysOnlyWhatFollowsTheSnapshot(t *testing.T) {
	dir := killed(t, 250, 100, 200)
	j := openChain(t, dir, smallOptions())
	wantEqual(t, "the recovery", j.Recovery(), Recovery{Snapshot: 200, Replayed: 50})
	check(j.Close())

	j = openChain(t, dir, smallOptions())
	wantEqual(t, "the recovery after a clean close", j.Recovery(), Recovery{Snapshot: 250})
	check(j.Close())
	before := contents(dir)
	check(openChain(t, dir, smallOptions()).Close())
	if !maps.Equal(contents(dir), before) {
		t.Fatal("opening and closing changed the journal")
	}
	wantWhole(t, readerOf(dir), 250)
}

func TestLastWriteCutAtEveryByte(t *testing.T) {
	const name = "input-00000000000000000000.log"
	source := t.TempDir()
	j := openChain(t, source, smallOptions())
	submitThrough(j, 10)
	acknowledged, start := cloneDir(t, source), int(statusOf(j.Reader()).Input.Live.Bytes)
	submitThrough(j, 12)
	written := []byte(contents(source)[name][:statusOf(j.Reader()).Input.Live.Bytes])

	random := rand.NewChaCha8([32]byte{1})
	for cut := start; cut < len(written); cut++ {
		noise := make([]byte, 200)
		must(random.Read(noise))
		noise[0] = ^written[cut]
		for i, ending := range [][]byte{nil, make([]byte, 4096-cut), noise} {
			if testing.Short() && cut%3 != i {
				continue
			}
			dir, torn := cloneDir(t, acknowledged), slices.Concat(written[:cut], ending)
			check(os.WriteFile(filepath.Join(dir, name), torn, 0o600))
			wantWhole(t, readerOf(dir), 10)

			opts, log := smallOptions(), new(logBook)
			opts.Logger = log.logger()
			j := openChain(t, dir, opts)
			kept := string(bytes.TrimRight(torn[start:], "\x00"))
			wantEqual(t, "the side file", contents(dir)[name+".torn-1"], kept)
			wantEqual(t, "whether it warned", log.has("torn tail"), kept != "")
			submitThrough(j, 14)
			check(j.Close())
			check(openChain(t, dir, opts).Close())
			wantWhole(t, readerOf(dir), 14)
		}
	}
}

func TestSuccessorWithoutAWholeHeader(t *testing.T) {
	source := killed(t, 130, 100)
	header := contents(source)["input-00000000000000000000.log"][:segment.HeaderSize]
	for _, content := range []string{"", header[:20], header[:63], string(make([]byte, 4096)), header[:30] + string(make([]byte, 4000))} {
		dir := cloneDir(t, source)
		for _, name := range []string{"input-00000000000000000131.log", fmt.Sprintf("events-%020d.log", eventsThrough(130)+1)} {
			writeFile(dir, name, content)
		}
		wantWhole(t, readerOf(dir), 130)
		submitThrough(openChain(t, dir, smallOptions()), 300)
		wantWhole(t, readerOf(dir), 300)
	}
}

func TestDamageInTheLastSegmentIsNotItsEnd(t *testing.T) {
	const name = "input-00000000000000000000.log"
	source := t.TempDir()
	j := openChain(t, source, smallOptions())
	submitThrough(j, 7)
	batch := int(statusOf(j.Reader()).Input.Live.Bytes)
	submitThrough(j, 21)

	for what, offset := range map[string]int{"a batch's length": 0, "a record's length": 32, "a record's data": 50} {
		t.Run(what, func(t *testing.T) {
			dir := cloneDir(t, source)
			// With no event or snapshot, only the later batch's mark can tell.
			check(os.Remove(newest(glob(dir, "events-*"))))
			flipBit(filepath.Join(dir, name), batch+offset)
			wantRefused(t, dir, name, fmt.Sprintf("offset %d, seq 8", batch))
			inputs, err := collect(readerOf(dir).Inputs(t.Context(), 1))
			wantDamage(t, err, name)
			wantEqual(t, "the inputs read before it", len(inputs), 7)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // if it takes the damage for the end
			defer cancel()
			_, err = collect(readerOf(dir).FollowInputs(ctx, 1))
			wantDamage(t, err, name)
		})
	}
	t.Run("the last batch, which only its events vouch for", func(t *testing.T) {
		dir := cloneDir(t, source)
		flipBit(filepath.Join(dir, name), int(statusOf(j.Reader()).Input.Live.Bytes)-1)
		wantRefused(t, dir, name, "seq 15", "reached seq 21")
	})
}

func TestMissingOrForeignSegmentIsRefused(t *testing.T) {
	source, other := killed(t, 400), killed(t, 400)
	segments := statusOf(readerOf(source)).Input.Segments
	middle := segments[2]
	for what, c := range map[string]struct {
		harm  func(dir string)
		words string
	}{
		"missing": {
			func(dir string) { check(os.Remove(filepath.Join(dir, middle.File))) },
			fmt.Sprintf("seqs %d to %d", middle.FirstSeq, middle.LastSeq),
		},
		"the first missing": {
			func(dir string) { check(os.Remove(filepath.Join(dir, segments[0].File))) },
			fmt.Sprintf("seqs 0 to %d", segments[0].LastSeq),
		},
		"the last missing": {
			func(dir string) { check(os.Remove(newest(glob(dir, "input-*")))) },
			fmt.Sprintf("from %d on", segments[len(segments)-1].FirstSeq),
		},
		"foreign": {
			func(dir string) { writeFile(dir, middle.File, contents(other)[middle.File]) },
			fmt.Sprintf("foreign: its seqs from %d on", middle.FirstSeq),
		},
		"the first foreign": {
			func(dir string) {
				writeFile(dir, segments[0].File, contents(other)[segments[0].File])
			},
			segments[0].File + ": damage at offset 0, seq 0: the segment is foreign",
		},
		"swapped": {
			func(dir string) { writeFile(dir, middle.File, contents(dir)[segments[3].File]) },
			"misnamed",
		},
		"overlapping": {
			func(dir string) {
				name := fmt.Sprintf("input-%020d.log", middle.FirstSeq+3)
				writeFile(dir, name, contents(dir)[middle.File])
			},
			"overlaps",
		},
	} {
		t.Run(what, func(t *testing.T) {
			dir := cloneDir(t, source)
			c.harm(dir)
			wantRefused(t, dir, c.words)
		})
	}
}

// fork returns two journals of one id whose inputs differ at seq 101 alone.
func fork(t *testing.T) (a, b string) {
	a = history(t, smallOptions(), 100)
	b = cloneDir(t, a)
	for dir, input := range map[string][]byte{a: nthInput(101), b: bytes.ToUpper(nthInput(101))} {
		j := openChain(t, dir, smallOptions())
		must(j.Submit(t.Context(), input))
		submitThrough(j, 300)
		check(j.Close())
	}
	return a, b
}

func TestFilesOfTheSameJournalsOtherHistoryAreRefused(t *testing.T) {
	a, b := fork(t)
	t.Run("segment", func(t *testing.T) {
		dir := cloneDir(t, a)
		check(os.Remove(newest(glob(dir, "snapshots/*"))))
		name := filepath.Base(glob(dir, "input-*")[4])
		writeFile(dir, name, contents(b)[name])
		wantRefused(t, dir, name, "another history")
	})
	t.Run("snapshot", func(t *testing.T) {
		dir, name := cloneDir(t, a), "snapshots/00000000000000000300.snap"
		writeFile(dir, name, contents(b)[name])
		wantRefused(t, dir, name, "does not hold the history")
	})
}

func TestWitnessBeyondTheInputsIsLoss(t *testing.T) {
	early := history(t, smallOptions(), 10)
	late := cloneDir(t, early)
	j := openChain(t, late, smallOptions())
	submitThrough(j, 21)
	check(j.Reader().SetCursor(t.Context(), "reader", eventsThrough(21)))
	check(j.Close())

	for name, words := range map[string]string{
		"snapshots/00000000000000000021.snap": "00021.snap shows that the log reached seq 21",
		"events-00000000000000000001.log":     "shows that the log reached seq 21",
		"cursors/reader":                      "inputs are lost",
	} {
		t.Run(name, func(t *testing.T) {
			dir := cloneDir(t, early)
			writeFile(dir, name, contents(late)[name])
			wantRefused(t, dir, "input-00000000000000000000.log", "seq 11", words)
		})
	}
}

func TestLostEventsAreMadeAgain(t *testing.T) {
	source := killed(t, 400, 100)
	events := must(collect(readerOf(source).Events(t.Context(), 1)))
	for what, harm := range map[string]func(segments []string){
		"cut short": func(s []string) { check(os.Truncate(newest(s), 100)) },
		"missing segments": func(s []string) {
			for _, path := range s[len(s)-3:] {
				check(os.Remove(path))
			}
		},
	} {
		t.Run(what, func(t *testing.T) {
			dir := cloneDir(t, source)
			harm(glob(dir, "events-*"))
			left, _ := collect(readerOf(dir).Events(t.Context(), 1))
			j := openChain(t, dir, smallOptions())
			wantEqual(t, "the events regenerated", j.Recovery().Regenerated, uint64(len(events)-len(left)))
			if !slices.Equal(must(collect(j.Reader().Events(t.Context(), 1))), events) {
				t.Fatal("the regenerated events differ")
			}
			wantWhole(t, readerOf(dir), 400)
		})
	}
}

func TestEventLogThatEndsBeforeTheSnapshotIsRefused(t *testing.T) {
	dir := history(t, smallOptions(), 300)
	check(os.Truncate(newest(glob(dir, "events-*")), segment.HeaderSize))
	wantRefused(t, dir, "00300.snap shows", "repair")
	for _, path := range glob(dir, "events-*") {
		check(os.Remove(path))
	}
	wantRefused(t, dir, "00300.snap shows", "repair")
}

func TestBadSnapshotsAreSkipped(t *testing.T) {
	source, foreign := history(t, smallOptions(), 100, 200, 300), history(t, smallOptions(), 200)
	must(archiveOffline(t, source))
	snapshots := glob(source, "snapshots/*")
	for i, harm := range []func(){
		func() { flipBit(snapshots[2], -1) },
		func() { check(os.Rename(newest(glob(foreign, "snapshots/*")), snapshots[1])) },
		func() { check(os.Truncate(snapshots[0], 10)) },
	} {
		harm()
		opts, log := smallOptions(), new(logBook)
		opts.Logger = log.logger()
		j := openChain(t, cloneDir(t, source), opts)
		from := uint64(200 - 100*i)
		wantEqual(t, "the recovery", j.Recovery(), Recovery{Snapshot: from, Replayed: 300 - from})
		wantEqual(t, "whether it warned", log.has(filepath.Base(snapshots[2-i])), true)
		wantEqual(t, "the kept snapshots", len(statusOf(j.Reader()).Snapshots), 2-i)
		wantEqual(t, "verify's problems", len(must(j.Reader().Verify(t.Context(), VerifyOptions{})).Problems), i+1)
		report, err := j.Reader().Check(t.Context(), chainDef, CheckOptions{})
		wantDamage(t, err)
		wantEqual(t, "check's problems", len(report.Problems), i+1)
		wantEqual(t, "the inputs checked", report.Inputs, 300)
	}
}

type unrestorable struct{ chain }

func (*unrestorable) Restore(io.Reader) error { return errors.New("not my format") }

func TestNewVersionReplaysFromTheOldestSnapshot(t *testing.T) {
	dir := history(t, smallOptions(), 100, 200, 300)
	reopen := func(def Definition) Recovery {
		j := must(Open(t.Context(), dir, def, smallOptions()))
		check(j.Close())
		return j.Recovery()
	}
	def := chainDef
	def.Version = "2"
	wantEqual(t, "the first start", reopen(def), Recovery{Snapshot: 100, Replayed: 200})
	wantEqual(t, "the second start", reopen(def), Recovery{Snapshot: 300})

	def.Version, def.New = "3", func([]byte) (Machine, error) { return new(unrestorable), nil }
	wantEqual(t, "a start that can restore nothing", reopen(def), Recovery{Replayed: 300})
}

func TestOpenReadsNothingOlderThanItsSnapshot(t *testing.T) {
	dir := history(t, smallOptions(), 400)
	flipBit(glob(dir, "input-*")[2], 500)
	flipBit(glob(dir, "events-*")[2], 500)
	j := openChain(t, dir, smallOptions())
	wantEqual(t, "verify's problems", len(must(j.Reader().Verify(t.Context(), VerifyOptions{})).Problems), 2)
}

func TestOpenRefusesByName(t *testing.T) {
	t.Run("a second writer", func(t *testing.T) {
		dir := t.TempDir()
		j := openChain(t, dir, smallOptions())
		_, err := Open(t.Context(), dir, chainDef, smallOptions())
		wantError(t, err, ErrLocked, dir, "LOCK")
		check(j.Close())
		openChain(t, dir, smallOptions())
	})
	t.Run("another machine's journal", func(t *testing.T) {
		dir, def := history(t, smallOptions(), 5), chainDef
		def.Name = "ledger"
		_, err := Open(t.Context(), dir, def, smallOptions())
		wantError(t, err, ErrWrongMachine, `"chain"`, `"ledger"`)
		_, err = readerOf(dir).Check(t.Context(), def, CheckOptions{})
		wantError(t, err, ErrWrongMachine)
	})
	t.Run("somebody else's folder", func(t *testing.T) {
		dir := t.TempDir()
		check(os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o600))
		_, err := Open(t.Context(), dir, chainDef, smallOptions())
		wantError(t, err, ErrNoJournal, dir, "notes.txt")
		wantEqual(t, "the files in it", len(contents(dir)), 1)
		_, err = OpenReader(dir, ReadOptions{})
		wantError(t, err, ErrNoJournal, dir)
	})
	t.Run("a newer format", func(t *testing.T) {
		source := history(t, smallOptions(), 5)
		check(readerOf(source).SetCursor(t.Context(), "c", 1))
		for pattern, size := range map[string]int{"input-*": 64, "events-*": 64, "snapshots/*": 76, "cursors/*": 44} {
			dir := cloneDir(t, source)
			path := newest(glob(dir, pattern))
			b := must(os.ReadFile(path))
			b[8] = 2
			le.PutUint32(b[size-4:], segment.Checksum(0, b[:size-4]))
			check(os.WriteFile(path, b, 0o600))
			_, err := Open(t.Context(), dir, chainDef, smallOptions())
			wantError(t, err, nil, filepath.Base(path), "format version 2 is newer")
		}
	})
	t.Run("bad options", func(t *testing.T) {
		for words, opts := range map[string]Options{
			"segment size": {SegmentSize: 100}, "record size": {MaxRecordSize: -1}, "unknown codec": {Codec: "rar"},
			"keep": {KeepSnapshots: -1}, "setup": {MaxRecordSize: 1, Setup: []byte("long")},
		} {
			dir := filepath.Join(t.TempDir(), "journal")
			_, err := Open(t.Context(), dir, chainDef, opts)
			wantError(t, err, nil, words)
			wantEqual(t, "the folders made", len(glob(dir, ".")), 0)
		}
	})
}

func TestSetupIsKeptAndFilesArePrivate(t *testing.T) {
	dir, def := filepath.Join(t.TempDir(), "a", "b"), chainDef
	var setups []string
	def.New = func(setup []byte) (Machine, error) {
		setups = append(setups, string(setup))
		return new(chain), nil
	}
	for _, setup := range []string{"first", "second"} {
		opts := smallOptions()
		opts.Setup = []byte(setup)
		j := must(Open(t.Context(), dir, def, opts))
		submitThrough(j, 100)
		check(j.Reader().SetCursor(t.Context(), "c", 100))
		check(j.Close())
	}
	wantEqual(t, "the setups that New saw", strings.Join(slices.Compact(setups), ","), "first")
	wantEqual(t, "the stored setup", string(must(readerOf(dir).Info(t.Context())).Setup), "first")

	must(archiveOffline(t, dir))
	for _, path := range slices.Concat([]string{dir}, glob(dir, "*"), glob(dir, "*/*")) {
		if mode := must(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, mode)
		}
	}
}
