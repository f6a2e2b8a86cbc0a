package encryption

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestAPrunedJournalIsRestoredAndStaysEncrypted(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		ctx, b, dir, backup, keys := t.Context(), fixture.NewBucket(), t.TempDir(), t.TempDir(), fixture.Keyring("new")
		opts := options(b, keys)
		opts.SnapshotShare = 100
		j := fixture.OpenChain(t, dir, opts)
		for _, last := range []uint64{200, 300} {
			fixture.SubmitThrough(j, last)
			must.Get(j.Snapshot(ctx))
			must.Get(j.Archive(ctx))
		}
		digest := must.Get(j.Digest(ctx))
		must.Do(j.Close())

		objects := fmt.Sprint(b.Keys(""))
		for _, wrong := range []daybook.Keyring{nil, fixture.Keyring("old")} {
			wantKeyError(t, errorOf(daybook.Prune(ctx, dir, fixture.ChainDef, daybook.PruneOptions{BeforeSeq: 250, Apply: true, Remote: remote(b, wrong)})))
		}
		must.Equal(t, "the objects", fmt.Sprint(b.Keys("")), objects)
		must.Get(daybook.Prune(ctx, dir, fixture.ChainDef, daybook.PruneOptions{BeforeSeq: 250, Apply: true, Remote: remote(b, keys)}))
		wantReadableBy(t, secrets(b), "new")
		must.Get(reader(dir, b, keys).Backup(ctx, backup, daybook.BackupOptions{}))
		wantReadableBy(t, filesOf(backup), "new")

		other, fromBackup, fromBucket := fixture.NewBucket(), t.TempDir(), t.TempDir()
		must.Get(reader(backup, b, keys).Restore(ctx, fromBackup, fixture.ChainDef, daybook.RestoreOptions{Options: options(other, keys)}))
		wantReadableBy(t, secrets(other), "new")
		must.Succeed(t, fixture.HoldsFrom(ctx, reader(fromBackup, other, keys), 201, 300, digest))
		must.Get(daybook.RestoreFromBucket(ctx, remote(b, keys), "", fromBucket, fixture.ChainDef, daybook.RestoreOptions{}))
		must.Succeed(t, fixture.HoldsFrom(ctx, reader(fromBucket, b, nil), 201, 300, digest))
	})
}
