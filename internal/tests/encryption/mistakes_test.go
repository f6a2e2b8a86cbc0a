package encryption

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestAFolderThatHasLostItsRecipientsStaysEncrypted(t *testing.T) {
	ctx, dir, b, other := t.Context(), fixture.History(t, fixture.SmallOptions(), 100), fixture.NewBucket(), fixture.NewBucket()
	// Nothing is evicted, so nothing else needs the key.
	at, elsewhere, keys := remote(b, fixture.Keyring("old", "recovery")), options(other, nil), fixture.Keyring("old")
	at.KeepLocal, elsewhere.Remote.KeepLocal = nil, nil
	elsewhere.Remote.URL += "-moved"
	must.Get(fixture.ArchiveTo(dir, at))
	must.Do(os.Remove(filepath.Join(dir, "RECIPIENTS")))

	wantKeyError(t, errorOf(reader(dir, b, nil).Backup(ctx, t.TempDir(), daybook.BackupOptions{})))
	wantKeyError(t, errorOf(reader(dir, b, nil).Restore(ctx, t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{})))
	wantKeyError(t, errorOf(fixture.ArchiveTo(dir, elsewhere.Remote)))
	wantKeyError(t, errorOf(daybook.Open(ctx, dir, fixture.ChainDef, elsewhere)))
	must.Equal(t, "the objects in the other bucket", len(other.Clone().Objects), 0)

	r := reader(dir, b, keys)
	must.Equal(t, "the file that verify names", must.Get(r.Verify(ctx, daybook.VerifyOptions{})).Problems[0].File, "RECIPIENTS")
	plan := must.Get(daybook.Repair(ctx, dir, fixture.ChainDef, daybook.RepairOptions{Remote: remote(b, keys)}))
	must.Equal(t, "whether repair finds all well", plan.OK, false)
	must.Get(fixture.ArchiveTo(dir, remote(b, keys)))
	fixture.WantWhole(t, r, 100)
	must.Equal(t, "the recipients", len(must.Get(r.Status(ctx, daybook.StatusOptions{})).Encryption.Recipients), 2)
}

func TestAnArchiveWithoutTheKeyRemembersNoBucket(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 50)
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{Keyring: fixture.Keyring("old")}))
	before := fixture.Contents(dir)
	for _, keys := range []daybook.Keyring{nil, fixture.Keyring("new")} {
		wantKeyError(t, errorOf(fixture.ArchiveTo(dir, remote(fixture.NewBucket(), keys))))
		must.Equal(t, "that the folder is unchanged", maps.Equal(fixture.Contents(dir), before), true)
	}
}

func TestARestoreFromArchivesAloneSaysThatItKnowsNoRecoveryKey(t *testing.T) {
	_, b := evicted(t, 100, fixture.Keyring("old", "recovery"))
	maps.DeleteFunc(b.Objects, func(key string, _ []byte) bool { return !strings.Contains(key, ".log.") })
	warnings := func(keys daybook.Keyring) []daybook.Problem {
		return must.Get(daybook.RestoreFromBucket(t.Context(), remote(b, keys), "", t.TempDir(), fixture.ChainDef, daybook.RestoreOptions{})).Warnings
	}
	if got := warnings(fixture.Keyring("old")); len(got) != 1 || !strings.Contains(got[0].Error, "name any further recipients again") {
		t.Fatalf("the warnings are %v", got)
	}
	must.Equal(t, "the warnings once it is named", len(warnings(fixture.Keyring("old", "recovery"))), 0)
}
