package daybook_test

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

	. "github.com/daybook/daybook"
)

// waysIn tries each way to read history that is only in the bucket.
func waysIn(t *testing.T, dir string, connect Connector) map[string]error {
	ctx, r := t.Context(), must(OpenReader(dir, ReadOptions{Connect: connect}))
	errs := map[string]error{}
	_, errs["inputs"] = collect(r.Inputs(ctx, 1))
	_, errs["events"] = collect(r.Events(ctx, 1))
	_, errs["follow"] = collect(r.FollowEvents(ctx, 1))
	_, errs["check"] = r.Check(ctx, chainDef, CheckOptions{})
	_, errs["search"] = r.SearchEvents(ctx, 100)
	_, errs["backup"] = r.Backup(ctx, t.TempDir(), BackupOptions{})
	_, errs["restore"] = r.Restore(ctx, t.TempDir(), chainDef, RestoreOptions{})
	_, errs["verify"] = r.Verify(ctx, VerifyOptions{})
	_, errs["repair"] = Repair(ctx, dir, chainDef, RepairOptions{Apply: true, Remote: Remote{Connect: connect}})
	return errs
}

func TestAnUnusableBucketIsNeverTakenForDamageOrTheEnd(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		dir, down := remoteHistory(t, 300)
		silent, before := down.clone(), contents(dir)
		down.behave(outage)
		silent.behave(silence)
		for words, connect := range map[string]Connector{
			"connection refused": down.connect, "no answer": silent.connect, "no Connect function": nil,
			"no credentials": func(Location) (Bucket, error) { return nil, fmt.Errorf("no credentials: %w", os.ErrNotExist) },
		} {
			for way, err := range waysIn(t, dir, connect) {
				if !errors.Is(err, ErrBucket) || isDamage(err) || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "mem://bucket/prefix") {
					t.Errorf("with %q, %s gives %v", words, way, err)
				}
			}
			recent := must(collect(must(OpenReader(dir, ReadOptions{Connect: connect})).Inputs(t.Context(), 300)))
			wantEqual(t, "the recent inputs", len(recent), 1)
		}
		wantEqual(t, "the folder", fmt.Sprint(contents(dir)), fmt.Sprint(before))
	})
}

// bulkyHistory has inputs of 16 KiB that do not compress, and no events.
func bulkyHistory(t *testing.T, segmentSize int64, inputs int) (*Reader, *memBucket) {
	dir, b := t.TempDir(), newMemBucket()
	opts := b.options()
	opts.SegmentSize = segmentSize
	j, random := openChain(t, dir, opts), rand.NewChaCha8([32]byte{})
	batch := make([]Input, inputs)
	for i := range batch {
		batch[i].Data = make([]byte, 16<<10)
		must(random.Read(batch[i].Data[1:]))
	}
	must(j.SubmitBatch(t.Context(), batch))
	must(j.Snapshot(t.Context()))
	must(j.Archive(t.Context()))
	check(j.Close())
	b.count("get")
	return b.readerOf(dir), b
}

func countInputs(t *testing.T, r *Reader, from uint64) (n int) {
	t.Helper()
	for _, err := range r.Inputs(t.Context(), from) {
		check(err)
		n++
	}
	return n
}

func TestRemoteReadsOfLargeSegments(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const inputs = 1600
		r, b := bulkyHistory(t, 8<<20, inputs)
		segments := statusOf(r).Input.Segments
		for _, seq := range []uint64{segments[1].FirstSeq, 700, segments[1].LastSeq, 1300} {
			b.fetched = 0
			wantEqual(t, "the place", must(r.LocateInput(t.Context(), seq)).Where, "remote")
			if n := b.count("get"); n > 2 || b.fetched > 600<<10 {
				t.Fatalf("input %d took %d requests for %d bytes", seq, n, b.fetched)
			}
		}

		// A reader that stands still has asked for a bounded amount, and one that goes on
		// has asked for each byte about once.
		b.fetched = 0
		for in, err := range r.Inputs(t.Context(), segments[1].FirstSeq) {
			check(err)
			if read := int64(in.Seq-segments[1].FirstSeq) * 16 << 10; in.Seq%100 == 0 {
				if synctest.Wait(); b.fetched > read+8<<20 {
					t.Fatalf("%d bytes are fetched when %d are read", b.fetched, read)
				}
			}
		}
		if n, stored := b.count("get"), statusOf(r).Input.Remote.StoredBytes; n > 20 || b.fetched > stored+1<<20 {
			t.Fatalf("a scan of %d bytes took %d requests for %d", stored, n, b.fetched)
		}

		for name, end := range map[string]func(context.Context) error{
			"broken":    func(context.Context) error { return io.ErrUnexpectedEOF },
			"unnoticed": func(context.Context) error { return io.EOF },
			"stalled":   func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		} {
			b.behave(cutAfter(100<<10, end))
			wantEqual(t, "the inputs over connections that are "+name, countInputs(t, r, 1), inputs)
		}
		var requests atomic.Int32
		b.behave(bucketMood{before: func(context.Context, string, string) error {
			if n := requests.Add(1); n%3 == 0 && n < 12 {
				return errors.New("slow down")
			}
			return nil
		}})
		wantEqual(t, "the inputs from a bucket that throttles", countInputs(t, r, 1), inputs)

		// Leaving a scan waits for no request.
		var began time.Time
		b.behave(bucketMood{})
		for in, err := range r.Inputs(t.Context(), 600) {
			check(err)
			if in.Seq == 750 {
				synctest.Wait()
				b.behave(silence)
				b.count("get")
			} else if began = time.Now(); in.Seq == 880 {
				break
			}
		}
		wantEqual(t, "the time to leave", time.Since(began), 0)
		wantEqual(t, "whether a request was hanging", b.count("get") > 0, true)
	})
}

func TestAReplayPaysTheBucketsLatencyOnceForManySegments(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		dir, b := remoteHistory(t, 3000)
		const each = 20 * time.Millisecond
		b.behave(latency(each))
		b.count("get")
		began := time.Now()
		must(b.readerOf(dir).Check(t.Context(), chainDef, CheckOptions{}))
		// On this clock the replay itself takes no time at all.
		requests, waits := b.count("get"), int(time.Since(began)/each)
		if objects := len(b.keys("")); requests != objects-1 || waits > objects/10 {
			t.Fatalf("%d objects took %d requests, and %d waits", objects, requests, waits)
		}
	})
}

func TestSearchFindsRemoteRecordsInFewRequests(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 12000)
	r := b.readerOf(dir)
	wantWhole(t, r, 12000) // over more segments than an iterator lists at a time
	for _, input := range []uint64{1, 77, 6001, 11999} {
		b.count("get")
		wantEqual(t, "the event", must(r.SearchEvents(t.Context(), input)).Seq, eventsThrough(input-1)+1)
		if n := b.count("get"); n > 45 {
			t.Fatalf("finding the events of input %d took %d requests", input, n)
		}
	}
}

func TestReadersCarryOnBesideEviction(t *testing.T) {
	t.Parallel()
	dir, b := history(t, smallOptions(), 400), newMemBucket()
	must(archiveTo(dir, Remote{}))
	n := uint64(0)
	for e, err := range b.readerOf(dir).Events(t.Context(), 1) {
		if n++; err != nil || e.Seq != n {
			t.Fatalf("event %d is %d, %v", n, e.Seq, err)
		} else if n == 1 {
			must(archiveTo(dir, b.remote())) // every file that it has listed goes
		}
	}
	wantEqual(t, "the events", n, eventsThrough(400))

	opts := b.options()
	opts.NoArchive = false
	j := openChain(t, dir, opts)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, r := range []*Reader{j.Reader(), b.readerOf(dir)} {
		readers.Go(func() {
			for ctx.Err() == nil {
				if _, _, err := inspect(t.Context(), r, true); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for last := uint64(500); last <= 1500; last += 100 {
		submitThrough(j, last)
		must(j.Snapshot(t.Context()))
		must(j.Archive(t.Context()))
	}
}

func repairWith(t *testing.T, dir string, opts RepairOptions) RepairReport {
	t.Helper()
	before := contents(dir)
	plan := must(Repair(t.Context(), dir, chainDef, opts))
	wantEqual(t, "the folder after a plan", fmt.Sprint(contents(dir)), fmt.Sprint(before))
	opts.Apply = true
	report := must(Repair(t.Context(), dir, chainDef, opts))
	wantEqual(t, "the inputs that the plan gave up", len(plan.Lost), len(report.Lost))
	return report
}

func TestALostOrDamagedCatalogIsNeverAShortHistory(t *testing.T) {
	t.Parallel()
	sound, b := remoteHistory(t, 250)
	other, _ := remoteHistory(t, 250)
	want := must(collect(b.readerOf(sound).Events(t.Context(), 1)))
	cases := map[string]func(dir string){"no folder": func(dir string) { check(os.RemoveAll(filepath.Join(dir, "remote"))) }}
	for _, name := range []string{"remote/location", "remote/input.catalog", "remote/events.catalog"} {
		data := contents(sound)[name]
		cases[name+" removed"] = func(dir string) { check(os.Remove(filepath.Join(dir, name))) }
		cases[name+" foreign"] = func(dir string) { writeFile(dir, name, contents(other)[name]) }
		cases[name+" zeroed at the end"] = func(dir string) { writeFile(dir, name, data[:len(data)-min(len(data), 64)]+string(make([]byte, 64))) }
		for offset := 0; offset < len(data); offset += 53 {
			cases[fmt.Sprint(name, " flipped at ", offset)] = func(dir string) { flipBit(filepath.Join(dir, name), offset) }
			cases[fmt.Sprint(name, " cut at ", offset)] = func(dir string) { writeFile(dir, name, data[:offset]) }
		}
	}
	for name, harm := range cases {
		t.Run(name, func(t *testing.T) {
			dir := cloneDir(t, sound)
			harm(dir)
			r := b.readerOf(dir)
			events, errEvents := collect(r.Events(t.Context(), 1))
			inputs, errInputs := collect(r.Inputs(t.Context(), 1))
			// The first input segment is read without its entry.
			if name != "remote/input.catalog flipped at 106" {
				wantDamage(t, errors.Join(errEvents, errInputs))
				wantEqual(t, "whether status shows it", len(statusOf(r).Problems) > 0, true)
			}
			if !slices.Equal(events, want[:len(events)]) || errEvents == nil && len(events) < len(want) || errInputs == nil && len(inputs) < 250 {
				t.Fatalf("got %d events and %d inputs, with %v and %v", len(events), len(inputs), errEvents, errInputs)
			}
			if must(r.Verify(t.Context(), VerifyOptions{Local: true})).OK || must(r.Verify(t.Context(), VerifyOptions{})).OK {
				t.Fatal("verify finds nothing")
			}
			check(openChain(t, dir, smallOptions()).Close())

			remote := Remote{Connect: b.connect}
			if strings.Contains(name, "location") || name == "no folder" {
				remote.Location = b.remote().Location
			}
			report := repairWith(t, dir, RepairOptions{Remote: remote})
			wantEqual(t, fmt.Sprint("the outcome of ", report), report.OK, true)
			wantWhole(t, r, 250)
			wantEqual(t, "the live event segments", len(glob(dir, "events-*.log")), 1)
		})
	}
}

func TestRepairOfDamagedObjects(t *testing.T) {
	t.Parallel()
	sound, intact := remoteHistory(t, 300)
	backup := t.TempDir()
	must(intact.readerOf(sound).Backup(t.Context(), backup, BackupOptions{}))
	for name, harm := range map[string]func(objects map[string][]byte, key string){
		"missing": func(objects map[string][]byte, key string) { delete(objects, key) },
		"shorter": func(objects map[string][]byte, key string) { objects[key] = objects[key][:100] },
		"checksum": func(objects map[string][]byte, key string) {
			objects[key] = slices.Concat(objects[key][:30], []byte("rot"), objects[key][33:])
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, b := cloneDir(t, sound), intact.clone()
			remote, r := Remote{Connect: b.connect}, b.readerOf(dir)
			event, input := b.keys("/events/")[1], b.keys("/input/")[2]
			harm(b.objects, event)
			_, err := collect(r.Events(t.Context(), 1))
			wantDamage(t, err, event, name)
			wantEqual(t, "what verify names", must(r.Verify(t.Context(), VerifyOptions{})).Problems[0].File, event)
			wantEqual(t, "the repair of events", repairWith(t, dir, RepairOptions{Remote: remote}).OK, true)
			wantWhole(t, r, 300)

			harm(b.objects, input)
			wantEqual(t, "the lost inputs", repairWith(t, dir, RepairOptions{Remote: remote}).Lost[0].File, input)
			wantEqual(t, "the repair from a backup", repairWith(t, dir, RepairOptions{Remote: remote, Backup: backup}).OK, true)
			wantWhole(t, r, 300)

			harm(b.objects, b.keys("/input/")[0]) // it has a local copy
			wantEqual(t, "the repair of the catalog", repairWith(t, dir, RepairOptions{Remote: remote}).OK, true)
			wantEqual(t, "what goes to the bucket again", must(archiveTo(dir, b.remote())), ArchiveReport{Archived: 2, Uploaded: 3, Evicted: 2})
			wantWhole(t, r, 300)
		})
	}
}

func TestRepairMendsLocalFilesOfARemoteHistory(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 300)
	first := glob(dir, "archive/*")[0]
	flipBit(first, 40)
	check(os.Remove(glob(dir, "events-*.log")[0]))
	report := repairWith(t, dir, RepairOptions{Remote: Remote{Connect: b.connect}})
	wantEqual(t, fmt.Sprint("the outcome of ", report), report.OK, true)
	wantWhole(t, b.readerOf(dir), 300)
	wantEqual(t, "the setup, with no bucket", must(readerOf(dir).Info(t.Context())).Machine, "chain")
}

func TestABackupStandsByItselfAndCannotSpoilThePrefix(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 300)
	backup := t.TempDir()
	must(b.readerOf(dir).Backup(t.Context(), backup, BackupOptions{}))
	wantWhole(t, readerOf(backup), 300)
	wantEqual(t, "the backup's bucket", statusOf(readerOf(backup)).Bucket, nil)
	wantEqual(t, "what a second run copies", must(readerOf(dir).Backup(t.Context(), backup, BackupOptions{})).Files, 0)

	// It can take the journal's place, for as long as the bucket has nothing newer.
	b.count("put")
	heir := cloneDir(t, backup)
	wantEqual(t, "the uploads of a copy", must(archiveTo(heir, b.remote())).Uploaded+b.count("put"), 0)
	wantWhole(t, b.readerOf(heir), 300)

	extend(t, dir, 500)
	must(archiveTo(dir, b.remote()))
	_, err := archiveTo(backup, b.remote())
	wantError(t, err, ErrOccupied, "a prefix of its own")
	wantWhole(t, readerOf(backup), 300)
}

func TestADenialIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	dir, b := remoteHistory(t, 100)
	b.behave(bucketMood{before: func(context.Context, string, string) error { return os.ErrPermission }})
	b.count("get")
	_, err := b.readerOf(dir).LocateEvent(t.Context(), 1)
	wantError(t, err, ErrBucket)
	wantError(t, err, os.ErrPermission)
	wantEqual(t, "the requests", b.count("get"), 1)
}
