package encryption

import (
	"fmt"
	"maps"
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

var noBucket = fixture.NewBucket()

func backUp(t *testing.T, dir, to string, keys daybook.Keyring) (daybook.BackupReport, error) {
	return reader(dir, noBucket, keys).Backup(t.Context(), to, daybook.BackupOptions{})
}

// backedUp returns a journal that is not encrypted itself, and an encrypted backup of it that has every kind of file.
func backedUp(t *testing.T, keys daybook.Keyring) (dir, backup string) {
	dir, backup = fixture.History(t, fixture.SmallOptions(), 150, 200), t.TempDir()
	must.Get(daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{KeepSnapshots: 2, SnapshotShare: 100}))
	must.Do(fixture.ReaderOf(dir).SetCursor(t.Context(), "reader", 200))
	must.Get(backUp(t, dir, backup, keys))
	return dir, backup
}

func TestAnEncryptedBackupIsIncrementalAndCanBeRead(t *testing.T) {
	keys := fixture.Keyring("new", "recovery")
	dir, backup := backedUp(t, keys)
	before := filesOf(backup)
	must.Equal(t, "the files of a run with nothing new", must.Get(backUp(t, dir, backup, keys)).Files, 0)
	must.Equal(t, "that the backup is unchanged", maps.Equal(filesOf(backup), before), true)

	fixture.Extend(t, dir, 260)
	wantKeyError(t, errorOf(backUp(t, dir, backup, nil)))
	wantKeyError(t, errorOf(backUp(t, dir, backup, fixture.Keyring("old"))))
	must.Get(backUp(t, dir, backup, fixture.Keyring("new")))
	after := filesOf(backup)
	for name, data := range before {
		if strings.HasPrefix(name, "archive") && after[name] != data {
			t.Errorf("%s was written again", name)
		}
	}
	wantReadableBy(t, after, "new recovery")

	r := reader(backup, noBucket, fixture.Keyring("recovery"))
	fixture.WantWhole(t, r, 260)
	status := fixture.StatusOf(r)
	must.Equal(t, "the cursor", status.Cursors["reader"], 200)
	must.Equal(t, "Backup", status.Encryption.Backup, true)
	must.Fail(t, r.SetCursor(t.Context(), "reader", 1), daybook.ErrEncryptedBackup)
	for _, keys := range []daybook.Keyring{nil, fixture.Keyring("old")} {
		wantKeyError(t, errorOf(daybook.OpenReader(backup, daybook.ReadOptions{Keyring: keys})))
		wantKeyError(t, errorOf(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Backup: backup, Remote: daybook.Remote{Keyring: keys}})))
	}
	for _, keys := range []daybook.Keyring{nil, keys} {
		must.Fail(t, errorOf(daybook.Open(t.Context(), backup, fixture.ChainDef, options(noBucket, keys))), daybook.ErrEncryptedBackup)
		must.Fail(t, errorOf(fixture.ArchiveTo(backup, daybook.Remote{Keyring: keys})), daybook.ErrEncryptedBackup)
	}
	must.Equal(t, "that reading has changed nothing", maps.Equal(filesOf(backup), after), true)
}

func TestClearAndEncryptedBackupsAreNotMixed(t *testing.T) {
	sweep.OnlyInFull(t)
	keys := fixture.Keyring("new")
	dir, encrypted := backedUp(t, keys)
	plain := t.TempDir()
	fixture.BackUp(t, dir, plain)
	must.Fail(t, errorOf(backUp(t, dir, plain, keys)), daybook.ErrOccupied, "in the clear")

	decrypt := daybook.BackupOptions{Decrypt: true}
	must.Fail(t, errorOf(reader(dir, noBucket, keys).Backup(t.Context(), t.TempDir(), decrypt)), daybook.ErrInvalid)
	must.Fail(t, errorOf(reader(encrypted, noBucket, keys).Backup(t.Context(), fixture.CloneDir(t, encrypted), decrypt)), daybook.ErrOccupied)

	// A journal that has become encrypted no longer brings its clear backup up to date.
	must.Get(fixture.ArchiveTo(dir, daybook.Remote{Keyring: keys}))
	wantKeyError(t, errorOf(backUp(t, dir, plain, nil)))
}

func TestABackupFollowsARotation(t *testing.T) {
	sweep.OnlyInFull(t)
	dir, backup := backedUp(t, fixture.Keyring("old", "recovery"))
	report := must.Get(backUp(t, dir, backup, fixture.Keyring("new old")))
	must.Equal(t, "the files encrypted again", report.Rekeyed, len(filesOf(backup)))
	wantReadableBy(t, filesOf(backup), "new recovery")
	fixture.WantWhole(t, reader(backup, noBucket, fixture.Keyring("new")), 200)

	// A damaged file is set aside under the key that it has, and holds up no later run.
	fixture.FlipBit(fixture.Glob(backup, "archive/events-*")[0], crypt.HeadSize+4)
	must.Equal(t, "the files set aside", len(must.Get(backUp(t, dir, backup, fixture.Keyring("old new"))).Warnings), 1)
	must.Get(backUp(t, dir, backup, fixture.Keyring("old")))
}

func TestDamageToAnEncryptedBackupIsFoundAndReplaced(t *testing.T) {
	sweep.OnlyInFull(t)
	keys := fixture.Keyring("new")
	dir, sound := backedUp(t, keys)
	files, tried := filesOf(sound), map[string]bool{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		kind := strings.Map(func(r rune) rune {
			if r >= '0' && r <= '9' {
				return -1
			}
			return r
		}, name)
		if tried[kind] {
			continue
		}
		tried[kind] = true
		data := files[name]
		for i, harmed := range []string{"", data[:len(data)-20], *fixture.Flipped(data, 90), *fixture.Flipped(data, crypt.HeadSize+4)} {
			t.Run(fmt.Sprint(name, "/", i), func(t *testing.T) {
				backup := fixture.CloneDir(t, sound)
				fixture.WriteFile(backup, name, harmed)
				report := must.Get(reader(backup, noBucket, keys).Verify(t.Context(), daybook.VerifyOptions{}))
				if !slices.ContainsFunc(report.Problems, func(p daybook.Problem) bool { return p.File+".age" == name }) {
					t.Errorf("verify finds %v", report.Problems)
				}
				must.Get(backUp(t, dir, backup, keys))
				fixture.WantWhole(t, reader(backup, noBucket, keys), 200)
			})
		}
	}
}

func TestRepairTakesWhatIsSoundOfAnEncryptedBackup(t *testing.T) {
	sweep.OnlyInFull(t)
	keys := fixture.Keyring("new")
	dir, backup := backedUp(t, keys)
	archives := fixture.Glob(dir, "archive/input-*")
	must.Do(os.Remove(archives[1]))
	fixture.FlipBit(fixture.Glob(dir, "input-*.log")[0], 100)
	for _, pattern := range []string{"archive/" + filepath.Base(archives[0]) + ".age", "archive/events-*", "events-*"} {
		fixture.FlipBit(fixture.Glob(backup, pattern)[0], crypt.HeadSize+4)
	}
	must.Do(os.Remove(fixture.Glob(dir, "archive/events-*")[0]))

	report := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{Apply: true, Backup: backup, Remote: daybook.Remote{Keyring: keys}}))
	must.Equal(t, "OK", report.OK, true)
	fixture.WantWhole(t, fixture.ReaderOf(dir), 200)
}
