package encryption

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

func TestAMissingOrWrongKeyIsReportedAsThat(t *testing.T) {
	dir, b := evicted(t, 300, fixture.Keyring("old"))
	forgetful := fixture.CloneDir(t, dir)
	must.Do(os.Remove(filepath.Join(forgetful, "RECIPIENTS")))
	uncatalogued := fixture.CloneDir(t, dir)
	must.Do(os.RemoveAll(filepath.Join(uncatalogued, "remote")))
	objects, ctx := b.Clone().Objects, t.Context()

	for name, keys := range map[string]daybook.Keyring{"missing": nil, "wrong": fixture.Keyring("new")} {
		r, resume := reader(dir, b, keys), options(b, keys)
		resume.Remote.Resume = true
		repair := daybook.RepairOptions{Apply: true, Remote: remote(b, keys)}
		for what, do := range map[string]func() error{
			"read":   func() error { return errorOf(fixture.Collect(r.Events(ctx, 1))) },
			"verify": func() error { return errorOf(r.Verify(ctx, daybook.VerifyOptions{})) },
			"check":  func() error { return errorOf(r.Check(ctx, fixture.ChainDef, daybook.CheckOptions{})) },
			"backup": func() error { return errorOf(r.Backup(ctx, t.TempDir(), daybook.BackupOptions{})) },
			"restore": func() error {
				return errorOf(r.Restore(ctx, t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{}))
			},
			"start":                      func() error { return errorOf(daybook.Open(ctx, dir, fixture.ChainDef, options(b, keys))) },
			"start without RECIPIENTS":   func() error { return errorOf(daybook.Open(ctx, forgetful, fixture.ChainDef, options(b, keys))) },
			"start without remote/":      func() error { return errorOf(daybook.Open(ctx, uncatalogued, fixture.ChainDef, options(b, keys))) },
			"archive":                    func() error { return errorOf(fixture.ArchiveTo(dir, remote(b, keys))) },
			"archive without RECIPIENTS": func() error { return errorOf(fixture.ArchiveTo(forgetful, remote(b, keys))) },
			"archive to another bucket":  func() error { return errorOf(fixture.ArchiveTo(uncatalogued, remote(fixture.NewBucket(), keys))) },
			"repair":                     func() error { return errorOf(daybook.Repair(ctx, dir, fixture.ChainDef, repair)) },
			"repair without remote/":     func() error { return errorOf(daybook.Repair(ctx, uncatalogued, fixture.ChainDef, repair)) },
			"resume":                     func() error { return errorOf(daybook.Open(ctx, t.TempDir(), fixture.ChainDef, resume)) },
			"read the bucket":            func() error { return errorOf(daybook.OpenBucketReader(ctx, remote(b, keys))) },
			"list the journals":          func() error { return errorOf(daybook.ListJournals(ctx, remote(b, keys))) },
			"restore from the bucket": func() error {
				return errorOf(daybook.RestoreFromBucket(ctx, remote(b, keys), "", t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{}))
			},
			"restore from the archives": func() error {
				archives := b.Clone()
				maps.DeleteFunc(archives.Objects, func(key string, _ []byte) bool { return !strings.Contains(key, ".log.") })
				return errorOf(daybook.RestoreFromBucket(ctx, remote(archives, keys), "", t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{}))
			},
		} {
			t.Run(name+"/"+what, func(t *testing.T) {
				before := fixture.Contents(dir)
				wantKeyError(t, do())
				must.Equal(t, "that the bucket is unchanged", maps.EqualFunc(b.Clone().Objects, objects, bytes.Equal), true)
				must.Equal(t, "that the folder is unchanged", maps.Equal(fixture.Contents(dir), before), true)
			})
		}
	}
	// Neither has taken the wrong key for its own.
	for _, dir := range []string{forgetful, uncatalogued} {
		b := b.Clone()
		must.Get(fixture.ArchiveTo(dir, remote(b, fixture.Keyring("old"))))
		fixture.WantWhole(t, reader(dir, b, fixture.Keyring("old")), 300)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAnAlteredOrTruncatedObjectIsDamage(t *testing.T) {
	keys := fixture.Keyring("new", "recovery")
	dir, sound := evicted(t, 300, keys)
	key := sound.Keys("/input/")[1]
	whole := sound.Objects[key]
	harms := map[string][]byte{"empty": {}, "cut in the header": whole[:100], "cut after the header": whole[:crypt.HeadSize], "one byte short": whole[:len(whole)-1]}
	for name, offset := range map[string]int{
		"the magic": 3, "the stanza's type": 27, "the stanza's share": 40, "the wrapped key": 90, "the other's stanza": 150,
		"the label": 235, "the padding": 2000, "the MAC": crypt.HeadSize - 36, "the nonce": crypt.HeadSize - 6, "the contents": crypt.HeadSize + 104, "the tag": len(whole) - 1,
	} {
		harms[name] = slices.Clone(whole)
		harms[name][offset] ^= 1
	}
	for name, harmed := range harms {
		t.Run(name, func(t *testing.T) {
			b := sound.Clone()
			b.Objects[key] = harmed
			r := reader(dir, b, keys)
			_, err := fixture.Collect(r.Inputs(t.Context(), 1))
			fixture.WantDamage(t, err, strings.TrimSuffix(key, ".age"))
			must.Equal(t, "the problems", len(must.Get(r.Verify(t.Context(), daybook.VerifyOptions{})).Problems), 1)
		})
	}
}

func TestRepairUploadsADamagedObjectAgainEncrypted(t *testing.T) {
	sweep.OnlyInFull(t)
	keys := fixture.Keyring("new")
	dir, b := evicted(t, 300, keys)
	backup := t.TempDir()
	must.Get(reader(dir, b, keys).Backup(t.Context(), backup, daybook.BackupOptions{}))
	b.Objects[b.Keys("/input/")[1]][crypt.HeadSize+104] ^= 1
	b.Objects[b.Keys("/events/")[1]][crypt.HeadSize+104] ^= 1

	report := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true, Backup: backup, Remote: remote(b, keys)}))
	must.Equal(t, "OK", report.OK, true)
	must.Get(fixture.ArchiveTo(dir, remote(b, keys)))
	wantInBucket(t, b, keys, 300)
	must.Equal(t, "the clear archives", len(b.Keys(".log.gz")), len(b.Keys(".log.gz.age")))
}

func TestFurtherRecipientsAreRememberedEverywhere(t *testing.T) {
	ctx, keys := t.Context(), fixture.Keyring("old") // the recovery key is named only once
	origin, first := evicted(t, 200, fixture.Keyring("old", "recovery"))
	backup := t.TempDir()
	must.Get(reader(origin, first, keys).Backup(ctx, backup, daybook.BackupOptions{}))
	wantReadableBy(t, filesOf(backup), "old recovery")

	without := func(name string) func(*fixture.Bucket) (string, *fixture.Bucket) {
		return func(b *fixture.Bucket) (string, *fixture.Bucket) {
			dir := fixture.CloneDir(t, origin)
			must.Do(os.RemoveAll(filepath.Join(dir, name)))
			return dir, b
		}
	}
	for name, prepare := range map[string]func(*fixture.Bucket) (string, *fixture.Bucket){
		"a restart":         without("nothing"),
		"a lost remote/":    without("remote"),
		"a lost RECIPIENTS": without("RECIPIENTS"),
		"a resume":          func(b *fixture.Bucket) (string, *fixture.Bucket) { return t.TempDir(), b },
		"a restore": func(b *fixture.Bucket) (string, *fixture.Bucket) {
			dir := t.TempDir()
			must.Get(reader(backup, b, keys).Restore(ctx, dir, fixture.ChainDef, daybook.RestoreOptions{}))
			return dir, fixture.NewBucket()
		},
		"a restore from the bucket": func(b *fixture.Bucket) (string, *fixture.Bucket) {
			dir, to := t.TempDir(), fixture.NewBucket()
			must.Get(daybook.RestoreFromBucket(ctx, remote(b, keys), "", dir, fixture.ChainDef, daybook.RestoreOptions{Options: options(to, nil)}))
			return dir, to
		},
		"a decrypted backup": func(b *fixture.Bucket) (string, *fixture.Bucket) {
			dir := t.TempDir()
			must.Get(reader(backup, b, keys).Backup(ctx, dir, daybook.BackupOptions{Decrypt: true}))
			return dir, fixture.NewBucket()
		},
	} {
		if !sweep.Full() && name != "a resume" && name != "a decrypted backup" {
			continue
		}
		dir, b := prepare(first.Clone())
		fixture.RunInBubble(t, name, func(t *testing.T) {
			opts := options(b, nil)
			opts.Remote.Resume = true
			wantKeyError(t, errorOf(daybook.Open(t.Context(), dir, fixture.ChainDef, opts)))
			opts.Remote.Keyring = keys
			j := fixture.OpenChain(t, dir, opts)
			fixture.SubmitThrough(j, 300)
			must.Get(j.Snapshot(t.Context()))
			must.Get(j.Archive(t.Context()))
			must.Do(j.Close())
			wantReadableBy(t, secrets(b), "old recovery")
			wantInBucket(t, b, fixture.Keyring("recovery"), 300)
		})
	}
}

func TestRelease1IsKeptOutOfAnEncryptedJournal(t *testing.T) {
	versionOf := func(dir string) byte {
		return must.Get(os.ReadFile(fixture.Newest(fixture.Glob(dir, "input-*.log"))))[8]
	}
	archived, started := fixture.History(t, fixture.SmallOptions(), 50), fixture.History(t, fixture.SmallOptions(), 50)
	must.Equal(t, "the version before", versionOf(started), 1)
	keys := daybook.Remote{Keyring: fixture.Keyring("new")}
	must.Get(fixture.ArchiveTo(archived, keys))
	opts := fixture.SmallOptions()
	opts.Remote = keys
	must.Do(fixture.OpenChain(t, started, opts).Close())
	for _, dir := range []string{archived, started} {
		must.Equal(t, "the version of the last segment", versionOf(dir), 2)
		fixture.Extend(t, dir, 200) // without a bucket, it needs no key
		must.Equal(t, "the version of a later segment", versionOf(dir), 2)
		fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
	}
}

// The segments are larger than the ranges in which they are fetched, and the snapshot than a chunk.
func TestLargeObjectsAreReadInRanges(t *testing.T) {
	ctx, b, keys, dir := t.Context(), fixture.NewBucket(), fixture.Keyring("old"), t.TempDir()
	opts := options(b, keys)
	opts.SegmentSize = 3 << 20
	j := fixture.OpenChain(t, dir, opts)
	random, inputs := rand.NewChaCha8([32]byte{}), make([]daybook.Input, 7000)
	for i := range inputs {
		inputs[i].Data = make([]byte, 1000)
		must.Get(random.Read(inputs[i].Data[1:]))
	}
	must.Get(j.SubmitBatch(ctx, inputs))
	must.Get(j.Snapshot(ctx))
	must.Get(j.Archive(ctx))
	must.Do(j.Close())

	second := fixture.StatusOf(reader(dir, b, keys)).Input.Segments[2]
	must.Equal(t, "where the segment is", second.Where, "remote")
	for seq := second.FirstSeq; seq <= second.LastSeq; seq += (second.LastSeq - second.FirstSeq) / 7 {
		before := b.Count("get")
		for in, err := range reader(dir, b, keys).Inputs(ctx, seq) {
			must.Succeed(t, err)
			must.Equal(t, "the input", string(in.Data), string(inputs[seq-1].Data))
			break
		}
		if requests := b.Count("get") - before; requests > 3 {
			t.Errorf("input %d takes %d requests", seq, requests)
		}
	}

	// A rotation overwrites the objects between two requests of a scan.
	rotated, both := b.Clone(), fixture.Keyring("new old")
	must.Get(fixture.ArchiveTo(fixture.CloneDir(t, dir), remote(rotated, both)))
	before := b.Count("get")
	b.Inject(fixture.BucketFaults{Before: func(context.Context, string, string) error {
		if b.Count("get") == before+4 {
			b.Change(func(objects map[string][]byte) { maps.Copy(objects, rotated.Objects) })
		}
		return nil
	}})
	n := 0
	for in, err := range reader(dir, b, both).Inputs(ctx, 1) {
		must.Succeed(t, err)
		must.Equal(t, "the input", string(in.Data), string(inputs[n].Data))
		n++
	}
	must.Equal(t, "the inputs", n, len(inputs))
}

func TestAnEncryptedJournalIsPrunedAndRotated(t *testing.T) {
	sweep.OnlyInFull(t)
	fixture.InBubble(t, func(t *testing.T) {
		ctx, b, dir, backup := t.Context(), fixture.NewBucket(), t.TempDir(), t.TempDir()
		opts := options(b, fixture.Keyring("old"))
		opts.SnapshotShare = 100
		j := fixture.OpenChain(t, dir, opts)
		for _, last := range []uint64{200, 300} {
			fixture.SubmitThrough(j, last)
			must.Get(j.Snapshot(ctx))
			must.Get(j.Archive(ctx))
		}
		second := b.Keys("/input/")[1]
		must.Equal(t, "the first input", must.Get(j.Prune(ctx, daybook.PruneOptions{BeforeSeq: 250, Apply: true})).FirstInput, 201)
		must.Equal(t, "the forms of a pruned object", len(b.Keys(strings.TrimSuffix(second, ".age"))), 0)
		must.Do(j.Close())

		keys := fixture.Keyring("new")
		must.Get(fixture.ArchiveTo(dir, remote(b, fixture.Keyring("new old"))))
		wantReadableBy(t, secrets(b), "new")
		must.Get(reader(dir, b, keys).Backup(ctx, backup, daybook.BackupOptions{}))
		wantReadableBy(t, filesOf(backup), "new")
		must.Equal(t, "that the backup has its start", len(fixture.Glob(backup, "START.age")), 1)
		opts = options(b, keys)
		opts.Remote.Resume = true
		for _, r := range []*daybook.Reader{reader(backup, b, keys), fixture.OpenChain(t, t.TempDir(), opts).Reader()} {
			must.Equal(t, "the inputs checked", must.Get(r.Check(ctx, fixture.ChainDef, daybook.CheckOptions{})).Inputs, 100)
			must.Equal(t, "OK", must.Get(r.Verify(ctx, daybook.VerifyOptions{})).OK, true)
		}
	})
}
