package admin

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

func wantMissing(t *testing.T, report daybook.RepairReport, want ...daybook.MissingInputs) {
	t.Helper()
	for i := range report.Missing {
		report.Missing[i].Journal = ""
	}
	if report.OK != (len(want) == 0) || !slices.Equal(report.Missing, want) {
		t.Fatalf("the report is %+v, want the missing inputs %+v", report, want)
	}
}

func TestRepairSaysWhichInputsOnlyTheBackupHas(t *testing.T) {
	journal := fixture.History(t, fixture.SmallOptions(), 100)
	rolledBack := fixture.CloneDir(t, journal)
	fixture.Extend(t, journal, 300)
	backup := backupOf(t, journal)
	for _, apply := range []bool{false, true} {
		report := must.Get(daybook.Repair(t.Context(), rolledBack, fixture.ChainDef, daybook.RepairOptions{Backup: backup, Apply: apply}))
		wantMissing(t, report, daybook.MissingInputs{First: 101, Last: 300, Backup: backup})
	}
	wantMissing(t, must.Get(daybook.Repair(t.Context(), journal, fixture.ChainDef, daybook.RepairOptions{Backup: rolledBack})))

	fixture.Extend(t, rolledBack, 400) // at other times, so these are other inputs
	report := must.Get(daybook.Repair(t.Context(), rolledBack, fixture.ChainDef, daybook.RepairOptions{Backup: backup}))
	wantMissing(t, report, daybook.MissingInputs{First: 101, Last: 300, Backup: backup, Forked: true})
}

func TestRepairSaysWhichInputsOnlyTheBucketHas(t *testing.T) {
	journal, b := fixture.RemoteHistory(t, 200)
	rolledBack, detached := fixture.CloneDir(t, journal), fixture.CloneDir(t, journal)
	opts := fixture.SmallOptions()
	opts.Remote = daybook.Remote{Connect: b.Connect, Detach: true}
	must.Do(fixture.OpenChain(t, detached, opts).Close())
	repair := func(dir string) daybook.RepairReport {
		return must.Get(fixture.RepairFrom(t, dir, daybook.Remote{Connect: b.Connect}))
	}
	remote := b.Remote()
	for _, last := range []uint64{201, 600} { // at first only the tail has more
		fixture.Extend(t, journal, last)
		must.Get(fixture.ArchiveTo(journal, remote))
		wantMissing(t, repair(rolledBack), daybook.MissingInputs{First: 201, Last: last, Bucket: remote.Location})
		wantMissing(t, must.Get(fixture.RepairFrom(t, journal, remote)))
		wantMissing(t, repair(detached))
	}

	segments := fixture.StatusOf(b.ReaderOf(journal)).Input.Segments
	b.AsRelease1()
	wantMissing(t, repair(rolledBack), daybook.MissingInputs{First: 201, Last: segments[len(segments)-2].LastSeq, Bucket: remote.Location})
}

// convert replaces a file with another, as gzip, gunzip and mv do.
func convert(from, to string) {
	data := must.Get(os.ReadFile(from))
	switch packed, pack := strings.HasSuffix(from, ".gz"), strings.HasSuffix(to, ".gz"); {
	case packed && !pack:
		data = must.Get(io.ReadAll(must.Get(gzip.NewReader(bytes.NewReader(data)))))
	case pack && !packed:
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		must.Get(w.Write(data))
		must.Do(w.Close())
		data = out.Bytes()
	}
	must.Do(os.WriteFile(to, data, 0o600))
	must.Do(os.Remove(from))
}

func TestRepairUsesMisplacedSegments(t *testing.T) {
	sound := fixture.History(t, fixture.SmallOptions(), 300, 500)
	must.Get(fixture.ArchiveOffline(t, sound))
	gunzip := func(_, path string) string { return strings.TrimSuffix(path, ".gz") }
	zip := func(_, path string) string { return path + ".gz" }
	up := func(dir, path string) string { return filepath.Join(dir, filepath.Base(path)) }
	down := func(dir, path string) string { return filepath.Join(dir, "archive", filepath.Base(path)) }
	for name, c := range map[string]struct {
		pattern string
		to      func(dir, path string) string
	}{
		"gunzipped archives": {"archive/*.gz", gunzip}, "archives in the live folder": {"archive/*.gz", up},
		"gzipped live segments": {"*.log", zip}, "live segments among the archives": {"*.log", down},
	} {
		t.Run(name, func(t *testing.T) {
			dir := fixture.CloneDir(t, sound)
			for _, path := range fixture.Glob(dir, c.pattern) {
				convert(path, c.to(dir, path))
			}
			before := fixture.Contents(dir)
			plan := must.Get(daybook.Repair(t.Context(), dir, fixture.ChainDef, daybook.RepairOptions{}))
			if plan.OK || len(plan.Lost)+len(plan.Problems) > 0 || !maps.Equal(fixture.Contents(dir), before) {
				t.Fatalf("the plan is %+v", plan)
			}

			// As a backup, the folder is read and not changed.
			other := fixture.CloneDir(t, sound)
			must.Do(os.Remove(fixture.Glob(other, "archive/input-*")[1]))
			must.Do(os.Remove(fixture.Glob(other, "input-*")[0]))
			if report := must.Get(daybook.Repair(t.Context(), other, fixture.ChainDef, daybook.RepairOptions{Apply: true, Backup: dir})); !report.OK || !maps.Equal(fixture.Contents(dir), before) {
				t.Fatalf("the repair from the backup gives %+v", report)
			}

			if report := must.Get(daybook.Repair(t.Context(), dir, daybook.Definition{}, daybook.RepairOptions{Apply: true})); !report.OK {
				t.Fatalf("the repair gives %+v", report)
			}
			fixture.SubmitThrough(fixture.OpenChain(t, dir, fixture.SmallOptions()), 510)
			fixture.WantWhole(t, fixture.ReaderOf(dir), 510)
		})
	}
}

func TestRepairIgnoresAMisplacedCopyThatIsNotNeeded(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 10)
	const name = "input-00000000000000000000.log"
	fixture.WriteFile(dir, "archive/"+name, fixture.Contents(dir)[name])
	fixture.Extend(t, dir, 20)
	if report := fixture.RepairNow(t, dir); !report.OK || len(report.Steps) > 0 {
		t.Fatalf("the report is %+v", report)
	}

	// The shorter copy must not replace the damaged one, which shows that there was more.
	fixture.FlipBit(filepath.Join(dir, name), -100)
	damaged := fixture.Contents(dir)[name]
	must.Equal(t, "whether inputs are lost, and the file stays", fmt.Sprint(len(fixture.RepairNow(t, dir).Lost), fixture.Contents(dir)[name] == damaged), "1 true")
}

func TestReadersPointAtAMisplacedSegment(t *testing.T) {
	dir := fixture.History(t, fixture.SmallOptions(), 300)
	path := fixture.Glob(dir, "input-*")[1]
	convert(path, path+".gz")
	_, err := fixture.Collect(fixture.ReaderOf(dir).Inputs(t.Context(), 1))
	fixture.WantDamage(t, err, filepath.Base(path)+".gz", "wrong folder")
}
