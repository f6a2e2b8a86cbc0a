package encryption

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
)

// changes are the ways in which a bucket comes to be for the keys "new" and "recovery".
var changes = map[string]struct{ before, during daybook.Keyring }{
	"a clear bucket": {nil, fixture.Keyring("new", "recovery")},
	"a rotation":     {fixture.Keyring("old", "recovery"), fixture.Keyring("new old")},
	"a recovery key": {fixture.Keyring("new"), fixture.Keyring("new", "recovery")},
	"a dropped key":  {fixture.Keyring("new", "old", "recovery"), fixture.Keyring("new", "recovery")},
}

func encryptionOf(r *daybook.Reader) daybook.EncryptionStatus { return *fixture.StatusOf(r).Encryption }

func TestARunningJournalEncryptsItsBucketAgain(t *testing.T) {
	for name, change := range changes {
		if strings.HasSuffix(name, " key") && !sweep.Full() {
			continue
		}
		dir, b := evicted(t, 300, change.before)
		fixture.RunInBubble(t, name, func(t *testing.T) {
			gate := make(chan struct{})
			b.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, key string) error {
				if kind == "put" && strings.Contains(key, "/input/") {
					<-gate
				}
				return nil
			}})
			j := fixture.OpenChain(t, dir, options(b, change.during))
			fixture.SubmitThrough(j, 310)
			time.Sleep(2 * time.Second)
			if e := encryptionOf(j.Reader()); !e.Rekeying || e.ObjectsLeft == 0 {
				t.Errorf("half way, the status is %+v", e)
			}
			wantInBucket(t, b.Clone(), change.during, 310)
			close(gate)
			time.Sleep(time.Second)
			synctest.Wait()
			must.Equal(t, "the status", fmt.Sprint(encryptionOf(j.Reader())),
				fmt.Sprint(daybook.EncryptionStatus{Recipients: []string{fixture.PublicKey("new"), fixture.PublicKey("recovery")}}))
			wantReadableBy(t, secrets(b), "new recovery")
			fixture.WantWhole(t, reader(dir, b, fixture.Keyring("new")), 310)
			must.Do(j.Close())

			r := must.Get(daybook.OpenBucketReader(t.Context(), remote(b, fixture.Keyring("recovery"))))
			defer r.Close()
			must.Equal(t, "Rekeying, by the bucket alone", encryptionOf(r.Reader).Rekeying, false)
			before := b.Count("get")
			must.Get(fixture.ArchiveTo(dir, remote(b, fixture.Keyring("new"))))
			if requests := b.Count("get") - before; requests >= len(secrets(b)) {
				t.Errorf("a later run makes %d requests, as if it looked at every object again", requests)
			}
		})
	}
}

// The writer dies at each of its writes. That write is lost, or arrives whole, or is acknowledged and spoilt.
func TestEncryptingAgainSurvivesACrashAtEachWrite(t *testing.T) {
	sweep.OnlyInFull(t)
	for _, name := range []string{"a clear bucket", "a rotation"} {
		change := changes[name]
		origin, first := evicted(t, 100, change.before)
		whole := first.Clone()
		must.Get(fixture.ArchiveTo(fixture.CloneDir(t, origin), remote(whole, change.during)))
		writes := whole.Count("put") + whole.Count("delete")
		for nth := range writes {
			for _, fate := range []string{"lost", "whole", "spoilt"} {
				fixture.RunInBubble(t, fmt.Sprint(name, "/", nth, "/", fate), func(t *testing.T) {
					dir, b := fixture.CloneDir(t, origin), first.Clone()
					crashAt(b, int64(nth), fate)
					fixture.ArchiveTo(dir, remote(b, change.during)) //nolint:errcheck // the last write may be one that it can do without
					b.Inject(fixture.BucketFaults{})
					if fate != "spoilt" {
						wantInBucket(t, b, change.during, 100)
					}
					must.Get(fixture.ArchiveTo(dir, remote(b, change.during)))
					must.Equal(t, "Rekeying", encryptionOf(fixture.ReaderOf(dir)).Rekeying, false)
					objects := secrets(b)
					maps.DeleteFunc(objects, func(key, _ string) bool { // a new entry that is spoilt stays until later ones replace it
						return fate == "spoilt" && strings.Contains(key, "/tail/") && first.Objects[key] == nil
					})
					wantReadableBy(t, objects, "new recovery")
					must.Equal(t, "the spares", len(b.Keys("/spare/")), 0)
					wantInBucket(t, b, fixture.Keyring("new"), 100)
				})
			}
		}
	}
}

// crashAt lets no request through after the nth write.
func crashAt(b *fixture.Bucket, nth int64, fate string) {
	var writes atomic.Int64
	b.Inject(fixture.BucketFaults{
		Before: func(_ context.Context, kind, _ string) error {
			n := writes.Load() + 1
			if kind == "put" || kind == "delete" {
				n = writes.Add(1)
			}
			if n > nth+1 || n == nth+1 && fate == "lost" {
				return daybook.ErrBucketRefuses
			}
			return nil
		},
		Keeps: func(data []byte) []byte {
			if fate == "spoilt" && writes.Load() == nth+1 && len(data) > crypt.HeadSize {
				return data[:len(data)-10]
			}
			return data
		},
	})
}

func TestAnOldKeyThatGoesTooSoonIsAskedFor(t *testing.T) {
	sweep.OnlyInFull(t)
	dir, b := evicted(t, 300, fixture.Keyring("old"))
	b.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, key string) error {
		if kind == "put" && strings.Contains(key, "/input/") {
			return fs.ErrPermission
		}
		return nil
	}})
	must.Fail(t, errorOf(fixture.ArchiveTo(dir, remote(b, fixture.Keyring("new old")))), daybook.ErrBucket)
	b.Inject(fixture.BucketFaults{})

	wantKeyError(t, errorOf(fixture.ArchiveTo(dir, remote(b, fixture.Keyring("new")))))
	wantKeyError(t, errorOf(fixture.ArchiveTo(dir, remote(b, fixture.Keyring("old")))))
	must.Equal(t, "Rekeying", encryptionOf(fixture.ReaderOf(dir)).Rekeying, true)
	must.Get(fixture.ArchiveTo(dir, remote(b, fixture.Keyring("new old"))))
	wantReadableBy(t, secrets(b), "new")
}

func TestClearObjectsThatCannotBeDeletedAreOwnedUpTo(t *testing.T) {
	sweep.OnlyInFull(t)
	dir, b := evicted(t, 300, nil)
	b.Inject(fixture.BucketFaults{Before: func(_ context.Context, kind, _ string) error {
		if kind == "delete" {
			return fs.ErrPermission
		}
		return nil
	}})
	keys := fixture.Keyring("new")
	_, err := fixture.ArchiveTo(dir, remote(b, keys))
	if err == nil || !strings.Contains(err.Error(), "both clear and encrypted") || errors.Is(err, daybook.ErrEncryptionKey) {
		t.Fatalf("the run gives %v", err)
	}
	must.Equal(t, "Rekeying", encryptionOf(fixture.ReaderOf(dir)).Rekeying, true)

	for _, key := range b.Keys(".age") { // as the error says
		delete(b.Objects, strings.TrimSuffix(key, ".age"))
	}
	must.Get(fixture.ArchiveTo(dir, remote(b, keys)))
	must.Equal(t, "Rekeying", encryptionOf(fixture.ReaderOf(dir)).Rekeying, false)
	wantReadableBy(t, secrets(b), "new")
	wantInBucket(t, b, keys, 300)
}

func TestAParentUnderAnOldKeyDoesNotHideItsChild(t *testing.T) {
	sweep.OnlyInFull(t)
	_, b := evicted(t, 100, fixture.Keyring("old"))
	both, keys, child := fixture.Keyring("new old"), fixture.Keyring("new"), t.TempDir()
	restored := must.Get(daybook.RestoreFromBucket(t.Context(), remote(b, both), "", child, fixture.ChainDef, daybook.RestoreOptions{Options: options(b, nil)}))
	must.Equal(t, "Rekeying", encryptionOf(fixture.ReaderOf(child)).Rekeying, false)
	wantInBucket(t, b, keys, 100)
	must.Get(daybook.RestoreFromBucket(t.Context(), remote(b, keys), "", t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{}))

	// The parent's key must not give the parent as the newest, nor the child's key say that there is no parent.
	wantKeyError(t, errorOf(daybook.OpenBucketReader(t.Context(), remote(b, fixture.Keyring("old")))))
	parent := remote(b, keys)
	parent.Journal = restored.Parent
	wantKeyError(t, errorOf(daybook.OpenBucketReader(t.Context(), parent)))
}
