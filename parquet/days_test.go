package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// addDays returns how many records were added, and how many were read.
func addDays(t *testing.T, r *daybook.Reader, dir string, opts Options) (added, read uint64) {
	t.Helper()
	opts.Progress = func(done, _ uint64) { read = done }
	report, err := WriteDays(t.Context(), r, echo, dir, opts)
	must.Succeed(t, err)
	return report.Records, read
}

func TestALaterRunReadsAndAddsOnlyWhatIsNew(t *testing.T) {
	j, dir := openJournal(t, t.TempDir()), filepath.Join(t.TempDir(), "new", "days")
	run := func(opts Options, want string) {
		t.Helper()
		opts.Log = Events
		must.Equal(t, "what was added and read", fmt.Sprint(addDays(t, j.Reader(), dir, opts)), want)
	}
	run(Options{}, "0 0")
	submitAt(t, j, 0, 23, 24, 25)
	run(Options{Until: hour(24)}, "3 4")
	run(Options{Until: hour(26)}, "1 1")
	run(Options{}, "0 0")
	finished := must.Get(os.Stat(filepath.Join(dir, "2025-01-06.parquet")))

	submitAt(t, j, 26, 49, -1, 27)
	run(Options{}, "4 4")
	wantSeqs(t, dir, 1, 2, 3, 4, 5, 6, 7, 8)
	must.Equal(t, "whether the finished day is the same file", os.SameFile(finished, must.Get(os.Stat(filepath.Join(dir, finished.Name())))), true)
	must.Equal(t, "the folder", namesIn(dir), indexName+" "+lockName+" 2025-01-05.parquet 2025-01-06.parquet 2025-01-07.parquet 2025-01-08.parquet")

	// Old days can be let go of, as long as no run asks for them.
	must.Do(os.Remove(filepath.Join(dir, finished.Name())))
	run(Options{Since: hour(24)}, "0 0")
	run(Options{}, "2 8")
	must.Do(os.WriteFile(filepath.Join(dir, indexName), []byte("{"), 0o600))
	run(Options{}, "0 8")
}

func TestTheFirstAndLastStorableDaysHaveFiles(t *testing.T) {
	j, dir := openJournal(t, t.TempDir()), t.TempDir()
	for _, at := range []time.Time{time.Unix(0, 1<<63-1), time.Unix(0, -1<<63+1e9), time.Unix(0, -1), time.Unix(0, 0)} {
		must.Get(j.SubmitBatch(t.Context(), []daybook.Input{{Time: at, Data: []byte("{}")}}))
		addDays(t, j.Reader(), dir, Options{Log: Input})
	}
	wantSeqs(t, dir, 1, 2, 3, 4)
}

// Whatever came before, the files must hold each record that some run has asked for, once.
func TestRandomRunsNeitherRepeatNorSkip(t *testing.T) {
	for round := range sweep.Size(1, 12) {
		seed := rand.Uint64()
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			days := []int{3, 2 * maxOpenDays}[round%2]
			randomRuns(t, rand.New(rand.NewPCG(seed, 0)), days)
		})
	}
}

// A countdown is cancelled at a chosen check, and so cuts a run short between any two files.
type countdown struct {
	context.Context
	stop func() bool
}

func (c countdown) Err() error {
	if c.stop() {
		return context.Canceled
	}
	return nil
}

func randomRuns(t *testing.T, rng *rand.Rand, days int) {
	j, dir := openJournal(t, t.TempDir()), t.TempDir()
	var hours []int
	older := map[string][]byte{}
	for range 10 {
		for range 1 + rng.IntN(2*days) {
			hours = append(hours, rng.IntN(24*days))
		}
		submitAt(t, j, hours[j.Durable().Input:]...)
		opts := Options{Log: Input}
		if rng.IntN(3) == 0 {
			opts.From = rng.Uint64N(uint64(len(hours)))
			opts.To = opts.From + rng.Uint64N(uint64(len(hours))) + 1
		}
		since := rng.IntN(24 * days)
		if rng.IntN(3) == 0 {
			opts.Since = hour(since)
		}
		if rng.IntN(3) == 0 {
			opts.Until = hour(since + rng.IntN(24*days))
		}

		// Any file may be lost, or put back as it once was.
		for _, path := range must.Get(filepath.Glob(filepath.Join(dir, "*"))) {
			switch dice := rng.IntN(12); {
			case dice == 0:
				must.Do(os.Remove(path))
			case dice < 3 && older[path] != nil:
				must.Do(os.WriteFile(path, older[path], 0o600))
			case dice < 6:
				older[path] = must.Get(os.ReadFile(path))
			}
		}
		want := map[uint64]bool{}
		for _, seq := range seqsIn(t, dir) {
			want[seq] = true
		}
		for i, h := range hours {
			seq, at := uint64(i+1), hour(h)
			if seq >= opts.From && (opts.To == 0 || seq <= opts.To) && !at.Before(opts.Since) && (opts.Until.IsZero() || !at.After(opts.Until)) {
				want[seq] = true
			}
		}

		var left atomic.Int64
		left.Store(int64(rng.IntN(10 * days)))
		ctx := countdown{t.Context(), func() bool { return left.Add(-1) < 0 }}
		if _, err := WriteDays(ctx, j.Reader(), echo, dir, opts); !errors.Is(err, context.Canceled) {
			must.Succeed(t, err)
		}
		addDays(t, j.Reader(), dir, opts)
		wantSeqs(t, dir, slices.Sorted(maps.Keys(want))...)
	}
}

func TestAFinishedDayIsKeptWhenALongRunIsCutShort(t *testing.T) {
	sweep.OnlyInFull(t)
	j, dir := openJournal(t, t.TempDir()), t.TempDir()
	submitAt(t, j, 1)
	const batch = 100_000
	for range 16 {
		submitAt(t, j, slices.Repeat([]int{24}, batch)...)
	}
	ctx, cancel := context.WithCancel(t.Context())
	report, err := WriteDays(ctx, j.Reader(), echo, dir, Options{Log: Input, Progress: func(done, _ uint64) {
		if done > 15*batch {
			cancel()
		}
	}})
	must.Fail(t, err, context.Canceled)
	must.Equal(t, "the number of records", report.Records, 1)
	wantSeqs(t, dir, 1)
	must.Equal(t, "what was added and read", fmt.Sprint(addDays(t, j.Reader(), dir, Options{Log: Input})), "1600000 1600000")
}

func TestAfterAForkOnlyTheSharedDaysAreContinued(t *testing.T) {
	for _, log := range []Log{Input, Events} {
		home, dir, opts := t.TempDir(), t.TempDir(), Options{Log: log}
		j := openJournal(t, home)
		submitAt(t, j, 0, 24)
		must.Do(j.Close())
		backup, rolledBack := t.TempDir(), fixture.CloneDir(t, home)
		fixture.BackUp(t, home, backup)
		j = openJournal(t, home)
		submitAt(t, j, 25)
		addDays(t, j.Reader(), dir, opts)

		_, err := WriteDays(t.Context(), fixture.ReaderOf(backup), echo, dir, opts)
		must.Fail(t, err, daybook.ErrOccupied, "another journal: 2025-01-07.parquet")
		for _, other := range []string{backup, rolledBack} {
			fork := openJournal(t, other)
			submitAt(t, fork, 48, 1)
			_, err := WriteDays(t.Context(), fork.Reader(), echo, dir, opts)
			must.Fail(t, err, daybook.ErrOccupied, "another journal: 2025-01-07.parquet")
			wantSeqs(t, dir, 1, 2, 3)

			continued := fixture.CloneDir(t, dir)
			must.Do(os.Remove(filepath.Join(continued, "2025-01-07.parquet")))
			addDays(t, fork.Reader(), continued, opts)
			wantSeqs(t, continued, 1, 2, 3, 4)
		}
	}
}

func TestAFolderWithOtherFilesIsLeftAlone(t *testing.T) {
	r, dir, opts := journalOf(t, `{}`), t.TempDir(), Options{Log: Events}
	path := filepath.Join(dir, "2025-01-06.parquet")
	refused := func(r *daybook.Reader, def daybook.Definition, opts Options, words string) {
		t.Helper()
		before := must.Get(os.ReadFile(path))
		_, err := WriteDays(t.Context(), r, def, dir, opts)
		must.Fail(t, err, daybook.ErrOccupied, words)
		must.Equal(t, "the file", string(must.Get(os.ReadFile(path))), string(before))
	}
	for _, name := range []string{"notes.txt", "2025-01-06.parquet.daybook-tmp", ".2025-01-01.parquet.daybook-tmp"} {
		must.Do(os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	must.Get(WriteDays(t.Context(), r, echo, dir, Options{Log: Events, Progress: func(_, _ uint64) {
		_, err := WriteDays(t.Context(), r, echo, dir, opts)
		must.Fail(t, err, daybook.ErrLocked)
	}}))
	must.Equal(t, "the folder", namesIn(dir), indexName+" "+lockName+" 2025-01-06.parquet 2025-01-06.parquet.daybook-tmp notes.txt")

	refused(journalOf(t, `{}`, `{}`), echo, opts, "another journal")
	refused(r, echo, Options{Log: Input}, "of the log events")
	refused(r, echo, Options{Log: Events, Table: everyType}, "other columns")
	refused(r, daybook.Definition{}, opts, "other columns")

	renamed := filepath.Join(dir, "2025-01-07.parquet")
	must.Do(os.Link(path, renamed))
	refused(r, echo, opts, "not exported as that day's file")
	must.Do(os.Remove(renamed))

	// Another program's copy keeps the metadata, and moves all else.
	opened := must.Get(os.Open(path))
	defer opened.Close()
	description, _ := must.Get(parquetgo.OpenFile(opened, must.Get(opened.Stat()).Size())).Lookup("daybook")
	must.Do(parquetgo.WriteFile(path, []struct{ Seq int64 }{{1}}, parquetgo.KeyValueMetadata("daybook", description)))
	refused(r, echo, opts, "another program has written or changed it")
	must.Do(os.WriteFile(path, nil, 0o600))
	refused(r, echo, opts, "another program has written or changed it")
}

// A damaged row must not be copied into a new file, nor a damaged note decide which records a file lacks.
func TestADamagedDayIsNotContinued(t *testing.T) {
	j, dir, opts := openJournal(t, t.TempDir()), t.TempDir(), Options{Log: Input}
	submitAt(t, j, 0, 1)
	addDays(t, j.Reader(), dir, opts)
	submitAt(t, j, 2)
	addDays(t, j.Reader(), dir, opts)
	submitAt(t, j, 3)

	path := filepath.Join(dir, "2025-01-06.parquet")
	whole := must.Get(os.ReadFile(path))
	for part, at := range map[string]int{
		"the rows":       bytes.Index(whole, []byte(`"hour"`)),
		"the row groups": bytes.LastIndex(whole, []byte("\x04data")) + 1,
		"the note":       bytes.LastIndex(whole, []byte(`"to":3`)) + len(`"to":`),
	} {
		t.Run(part, func(t *testing.T) {
			damaged := slices.Clone(whole)
			damaged[at] ^= 1
			must.Do(os.WriteFile(path, damaged, 0o600))
			_, err := WriteDays(t.Context(), j.Reader(), echo, dir, opts)
			must.Fail(t, err, daybook.ErrOccupied, path, "damaged")
			must.Equal(t, "whether the file is untouched", bytes.Equal(must.Get(os.ReadFile(path)), damaged), true)
		})
	}
	must.Do(os.Remove(path))
	addDays(t, j.Reader(), dir, opts)
	wantSeqs(t, dir, 1, 2, 3, 4)
}
