package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// everyRead tries each way to read history that is only in the bucket.
func everyRead(t *testing.T, dir string, connect daybook.Connector) map[string]error {
	ctx, r := t.Context(), must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Connect: connect}))
	errs := map[string]error{}
	_, errs["inputs"] = fixture.Collect(r.Inputs(ctx, 1))
	_, errs["events"] = fixture.Collect(r.Events(ctx, 1))
	_, errs["follow"] = fixture.Collect(r.FollowEvents(ctx, 1))
	_, errs["check"] = r.Check(ctx, fixture.ChainDef, daybook.CheckOptions{})
	_, errs["search"] = r.SearchEvents(ctx, 100)
	_, errs["backup"] = r.Backup(ctx, t.TempDir(), daybook.BackupOptions{})
	_, errs["restore"] = r.Restore(ctx, t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{})
	_, errs["verify"] = r.Verify(ctx, daybook.VerifyOptions{})
	_, errs["repair"] = daybook.Repair(ctx, dir, fixture.ChainDef, daybook.RepairOptions{Apply: true, Remote: daybook.Remote{Connect: connect}})
	return errs
}

func TestAnUnusableBucketIsNeverTakenForDamageOrTheEnd(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		dir, down := fixture.RemoteHistory(t, 300)
		silent, before := down.Clone(), fixture.Contents(dir)
		down.Inject(fixture.Outage)
		silent.Inject(fixture.Silence)
		for words, connect := range map[string]daybook.Connector{
			"connection refused": down.Connect, "no answer": silent.Connect, "no Connect function": nil,
			"no credentials": func(daybook.Location) (daybook.Bucket, error) {
				return nil, fmt.Errorf("no credentials: %w", os.ErrNotExist)
			},
		} {
			for way, err := range everyRead(t, dir, connect) {
				if !errors.Is(err, daybook.ErrBucket) || fixture.IsDamage(err) || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "mem://bucket/prefix") {
					t.Errorf("with %q, %s gives %v", words, way, err)
				}
			}
			recent := must.Get(fixture.Collect(must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Connect: connect})).Inputs(t.Context(), 300)))
			must.Equal(t, "the recent inputs", len(recent), 1)
		}
		must.Equal(t, "the folder", fmt.Sprint(fixture.Contents(dir)), fmt.Sprint(before))
	})
}

// bulkyHistory has inputs of 16 KiB that do not compress, and no events.
func bulkyHistory(t *testing.T, segmentSize int64, inputs int) (*daybook.Reader, *fixture.Bucket) {
	dir, b := t.TempDir(), fixture.NewBucket()
	opts := b.Options()
	opts.SegmentSize = segmentSize
	j, random := fixture.OpenChain(t, dir, opts), rand.NewChaCha8([32]byte{})
	batch := make([]daybook.Input, inputs)
	for i := range batch {
		batch[i].Data = make([]byte, 16<<10)
		must.Get(random.Read(batch[i].Data[1:]))
	}
	must.Get(j.SubmitBatch(t.Context(), batch))
	must.Get(j.Snapshot(t.Context()))
	must.Get(j.Archive(t.Context()))
	must.Do(j.Close())
	b.Count("get")
	return b.ReaderOf(dir), b
}

func countInputs(t *testing.T, r *daybook.Reader, from uint64) (n int) {
	t.Helper()
	for _, err := range r.Inputs(t.Context(), from) {
		must.Do(err)
		n++
	}
	return n
}

func TestRemoteReadsOfLargeSegments(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		const inputs = 1600
		r, b := bulkyHistory(t, 8<<20, inputs)
		segments := fixture.StatusOf(r).Input.Segments
		for _, seq := range []uint64{segments[1].FirstSeq, 700, segments[1].LastSeq, 1300} {
			b.Fetched = 0
			must.Equal(t, "the place", must.Get(r.LocateInput(t.Context(), seq)).Where, "remote")
			if n := b.Count("get"); n > 2 || b.Fetched > 600<<10 {
				t.Fatalf("input %d took %d requests for %d bytes", seq, n, b.Fetched)
			}
		}

		// A reader that stands still has asked for a bounded amount, and one that goes on
		// has asked for each byte about once.
		b.Fetched = 0
		for in, err := range r.Inputs(t.Context(), segments[1].FirstSeq) {
			must.Do(err)
			if read := int64(in.Seq-segments[1].FirstSeq) * 16 << 10; in.Seq%100 == 0 {
				if synctest.Wait(); b.Fetched > read+8<<20 {
					t.Fatalf("%d bytes are fetched when %d are read", b.Fetched, read)
				}
			}
		}
		if n, stored := b.Count("get"), fixture.StatusOf(r).Input.Remote.StoredBytes; n > 20 || b.Fetched > stored+1<<20 {
			t.Fatalf("a scan of %d bytes took %d requests for %d", stored, n, b.Fetched)
		}

		for name, end := range map[string]func(context.Context) error{
			"broken":    func(context.Context) error { return io.ErrUnexpectedEOF },
			"unnoticed": func(context.Context) error { return io.EOF },
			"stalled":   func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		} {
			b.Inject(fixture.CutAfter(100<<10, end))
			must.Equal(t, "the inputs over connections that are "+name, countInputs(t, r, 1), inputs)
		}
		var requests atomic.Int32
		b.Inject(fixture.BucketFaults{Before: func(context.Context, string, string) error {
			if n := requests.Add(1); n%3 == 0 && n < 12 {
				return errors.New("slow down")
			}
			return nil
		}})
		must.Equal(t, "the inputs from a bucket that throttles", countInputs(t, r, 1), inputs)

		// Leaving a scan waits for no request.
		var began time.Time
		b.Inject(fixture.BucketFaults{})
		for in, err := range r.Inputs(t.Context(), 600) {
			must.Do(err)
			if in.Seq == 750 {
				synctest.Wait()
				b.Inject(fixture.Silence)
				b.Count("get")
			} else if began = time.Now(); in.Seq == 880 {
				break
			}
		}
		must.Equal(t, "the time to leave", time.Since(began), 0)
		must.Equal(t, "whether a request was hanging", b.Count("get") > 0, true)
	})
}

func TestAReplayPaysTheBucketsLatencyOnceForManySegments(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		dir, b := fixture.RemoteHistory(t, 3000)
		const each = 20 * time.Millisecond
		b.Inject(fixture.Latency(each))
		b.Count("get")
		began := time.Now()
		must.Get(b.ReaderOf(dir).Check(t.Context(), fixture.ChainDef, daybook.CheckOptions{}))
		// On this clock the replay itself takes no time at all.
		requests, waits := b.Count("get"), int(time.Since(began)/each)
		if objects := len(b.Archives()); requests != objects-1 || waits > objects/10 {
			t.Fatalf("%d objects took %d requests, and %d waits", objects, requests, waits)
		}
	})
}

func TestSearchFindsRemoteRecordsInFewRequests(t *testing.T) {
	t.Parallel()
	dir, b := fixture.RemoteHistory(t, 12000)
	r := b.ReaderOf(dir)
	fixture.WantWhole(t, r, 12000) // over more segments than an iterator lists at a time
	for _, input := range []uint64{1, 77, 6001, 11999} {
		b.Count("get")
		must.Equal(t, "the event", must.Get(r.SearchEvents(t.Context(), input)).Seq, fixture.EventsThrough(input-1)+1)
		if n := b.Count("get"); n > 45 {
			t.Fatalf("finding the events of input %d took %d requests", input, n)
		}
	}
}

func TestReadersCarryOnBesideEviction(t *testing.T) {
	t.Parallel()
	dir, b := fixture.History(t, fixture.SmallOptions(), 400), fixture.NewBucket()
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{}))
	n := uint64(0)
	for e, err := range b.ReaderOf(dir).Events(t.Context(), 1) {
		if n++; err != nil || e.Seq != n {
			t.Fatalf("event %d is %d, %v", n, e.Seq, err)
		} else if n == 1 {
			must.Get(fixture.ArchiveTo(dir, b.Remote())) // every file that it has listed goes
		}
	}
	must.Equal(t, "the events", n, fixture.EventsThrough(400))

	opts := b.Options()
	opts.NoArchive = false
	j := fixture.OpenChain(t, dir, opts)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, r := range []*daybook.Reader{j.Reader(), b.ReaderOf(dir)} {
		readers.Go(func() {
			for ctx.Err() == nil {
				if _, _, err := fixture.Inspect(t.Context(), r, true); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for last := uint64(500); last <= 1500; last += 100 {
		fixture.SubmitThrough(j, last)
		must.Get(j.Snapshot(t.Context()))
		must.Get(j.Archive(t.Context()))
	}
}

func repairWith(t *testing.T, dir string, opts daybook.RepairOptions) daybook.RepairReport {
	t.Helper()
	before := fixture.Contents(dir)
	plan := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, opts))
	must.Equal(t, "the folder after a plan", fmt.Sprint(fixture.Contents(dir)), fmt.Sprint(before))
	opts.Apply = true
	report := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, opts))
	must.Equal(t, "the inputs that the plan gave up", len(plan.Lost), len(report.Lost))
	return report
}

func TestALostOrDamagedCatalogIsNeverAShortHistory(t *testing.T) {
	t.Parallel()
	sound, b := fixture.RemoteHistory(t, 250)
	other, _ := fixture.RemoteHistory(t, 250)
	want := must.Get(fixture.Collect(b.ReaderOf(sound).Events(t.Context(), 1)))
	cases := map[string]func(dir string){"no folder": func(dir string) { must.Do(os.RemoveAll(filepath.Join(dir, "remote"))) }}
	for _, name := range []string{"remote/location", "remote/input.catalog", "remote/events.catalog"} {
		data := fixture.Contents(sound)[name]
		cases[name+" removed"] = func(dir string) { must.Do(os.Remove(filepath.Join(dir, name))) }
		cases[name+" foreign"] = func(dir string) { fixture.WriteFile(dir, name, fixture.Contents(other)[name]) }
		cases[name+" zeroed at the end"] = func(dir string) {
			fixture.WriteFile(dir, name, data[:len(data)-min(len(data), 64)]+string(make([]byte, 64)))
		}
		for offset := 0; offset < len(data); offset += 53 {
			cases[fmt.Sprint(name, " flipped at ", offset)] = func(dir string) { fixture.FlipBit(filepath.Join(dir, name), offset) }
			cases[fmt.Sprint(name, " cut at ", offset)] = func(dir string) { fixture.WriteFile(dir, name, data[:offset]) }
		}
	}
	for name, harm := range cases {
		t.Run(name, func(t *testing.T) {
			dir := fixture.CloneDir(t, sound)
			harm(dir)
			r := b.ReaderOf(dir)
			events, errEvents := fixture.Collect(r.Events(t.Context(), 1))
			inputs, errInputs := fixture.Collect(r.Inputs(t.Context(), 1))
			// The first input segment is read without its entry.
			if name != "remote/input.catalog flipped at 106" {
				fixture.WantDamage(t, errors.Join(errEvents, errInputs))
				must.Equal(t, "whether status shows it", len(fixture.StatusOf(r).Problems) > 0, true)
			}
			if !slices.Equal(events, want[:len(events)]) || errEvents == nil && len(events) < len(want) || errInputs == nil && len(inputs) < 250 {
				t.Fatalf("got %d events and %d inputs, with %v and %v", len(events), len(inputs), errEvents, errInputs)
			}
			if must.Get(r.Verify(t.Context(), daybook.VerifyOptions{Local: true})).OK || must.Get(r.Verify(t.Context(), daybook.VerifyOptions{})).OK {
				t.Fatal("verify finds nothing")
			}
			must.Do(fixture.OpenChain(t, dir, fixture.SmallOptions()).Close())

			remote := daybook.Remote{Connect: b.Connect}
			if strings.Contains(name, "location") || name == "no folder" {
				remote.Location = b.Remote().Location
			}
			report := repairWith(t, dir, daybook.RepairOptions{Remote: remote})
			must.Equal(t, fmt.Sprint("the outcome of ", report), report.OK, true)
			fixture.WantWhole(t, r, 250)
			must.Equal(t, "the live event segments", len(fixture.Glob(dir, "events-*.log")), 1)
		})
	}
}

func TestRepairOfDamagedObjects(t *testing.T) {
	t.Parallel()
	sound, intact := fixture.RemoteHistory(t, 300)
	backup := t.TempDir()
	must.Get(intact.ReaderOf(sound).Backup(t.Context(), backup, daybook.BackupOptions{}))
	for name, harm := range map[string]func(objects map[string][]byte, key string){
		"missing": func(objects map[string][]byte, key string) { delete(objects, key) },
		"shorter": func(objects map[string][]byte, key string) { objects[key] = objects[key][:100] },
		"checksum": func(objects map[string][]byte, key string) {
			objects[key] = slices.Concat(objects[key][:30], []byte("rot"), objects[key][33:])
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, b := fixture.CloneDir(t, sound), intact.Clone()
			remote, r := daybook.Remote{Connect: b.Connect}, b.ReaderOf(dir)
			event, input := b.Keys("/events/")[1], b.Keys("/input/")[2]
			harm(b.Objects, event)
			_, err := fixture.Collect(r.Events(t.Context(), 1))
			fixture.WantDamage(t, err, event, name)
			must.Equal(t, "what verify names", must.Get(r.Verify(t.Context(), daybook.VerifyOptions{})).Problems[0].File, event)
			must.Equal(t, "the repair of events", repairWith(t, dir, daybook.RepairOptions{Remote: remote}).OK, true)
			fixture.WantWhole(t, r, 300)

			harm(b.Objects, input)
			must.Equal(t, "the lost inputs", repairWith(t, dir, daybook.RepairOptions{Remote: remote}).Lost[0].File, input)
			must.Equal(t, "the repair from a backup", repairWith(t, dir, daybook.RepairOptions{Remote: remote, Backup: backup}).OK, true)
			fixture.WantWhole(t, r, 300)

			harm(b.Objects, b.Keys("/input/")[0]) // it has a local copy
			must.Equal(t, "the repair of the catalog", repairWith(t, dir, daybook.RepairOptions{Remote: remote}).OK, true)
			must.Equal(t, "what goes to the bucket again", must.Get(fixture.ArchiveTo(dir, b.Remote())), daybook.ArchiveReport{Archived: 2, Uploaded: 3, Evicted: 2})
			fixture.WantWhole(t, r, 300)
		})
	}
}

func TestRepairMendsLocalFilesOfARemoteHistory(t *testing.T) {
	t.Parallel()
	dir, b := fixture.RemoteHistory(t, 300)
	first := fixture.Glob(dir, "archive/*.log.*")[0]
	fixture.FlipBit(first, 40)
	must.Do(os.Remove(fixture.Glob(dir, "events-*.log")[0]))
	report := repairWith(t, dir, daybook.RepairOptions{Remote: daybook.Remote{Connect: b.Connect}})
	must.Equal(t, fmt.Sprint("the outcome of ", report), report.OK, true)
	fixture.WantWhole(t, b.ReaderOf(dir), 300)
	must.Equal(t, "the setup, with no bucket", must.Get(fixture.ReaderOf(dir).Info(t.Context())).Machine, "chain")
}

func TestABackupStandsByItselfAndCannotSpoilThePrefix(t *testing.T) {
	t.Parallel()
	dir, b := fixture.RemoteHistory(t, 300)
	backup := t.TempDir()
	must.Get(b.ReaderOf(dir).Backup(t.Context(), backup, daybook.BackupOptions{}))
	fixture.WantWhole(t, fixture.ReaderOf(backup), 300)
	must.Equal(t, "the backup's bucket", fixture.StatusOf(fixture.ReaderOf(backup)).Bucket, nil)
	must.Equal(t, "what a second run copies", must.Get(fixture.ReaderOf(dir).Backup(t.Context(), backup, daybook.BackupOptions{})).Files, 0)

	// It can take the journal's place, for as long as the bucket has nothing newer.
	heir, inherited := fixture.CloneDir(t, backup), b.Clone()
	must.Equal(t, "the uploads of a copy", must.Get(fixture.ArchiveTo(heir, inherited.Remote())).Uploaded+inherited.CountForArchives("put"), 0)
	fixture.WantWhole(t, inherited.ReaderOf(heir), 300)

	fixture.Extend(t, dir, 500)
	must.Get(fixture.ArchiveTo(dir, b.Remote()))
	_, err := fixture.ArchiveTo(backup, b.Remote())
	must.Fail(t, err, daybook.ErrBehindBucket)
	_, err = fixture.ArchiveTo(backup, b.AsRelease1().Remote())
	must.Fail(t, err, daybook.ErrBehindBucket, "archives")
	fixture.WantWhole(t, fixture.ReaderOf(backup), 300)
}

func TestADenialIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	dir, b := fixture.RemoteHistory(t, 100)
	b.Inject(fixture.BucketFaults{Before: func(context.Context, string, string) error { return os.ErrPermission }})
	b.Count("get")
	_, err := b.ReaderOf(dir).LocateEvent(t.Context(), 1)
	must.Fail(t, err, daybook.ErrBucket)
	must.Fail(t, err, os.ErrPermission)
	must.Equal(t, "the requests", b.Count("get"), 1)
}
