package daybook_test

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

	. "github.com/daybook/daybook"
)

func wantMissing(t *testing.T, report RepairReport, want ...MissingInputs) {
	t.Helper()
	for i := range report.Missing {
		report.Missing[i].Journal = ""
	}
	if report.OK != (len(want) == 0) || !slices.Equal(report.Missing, want) {
		t.Fatalf("the report is %+v, want the missing inputs %+v", report, want)
	}
}

func TestRepairSaysWhichInputsOnlyTheBackupHas(t *testing.T) {
	journal := history(t, smallOptions(), 100)
	rolledBack := cloneDir(t, journal)
	extend(t, journal, 300)
	backup := backupOf(t, journal)
	for _, apply := range []bool{false, true} {
		report := must(Repair(t.Context(), rolledBack, chainDef, RepairOptions{Backup: backup, Apply: apply}))
		wantMissing(t, report, MissingInputs{First: 101, Last: 300, Backup: backup})
	}
	wantMissing(t, must(Repair(t.Context(), journal, chainDef, RepairOptions{Backup: rolledBack})))

	extend(t, rolledBack, 400) // at other times, so these are other inputs
	report := must(Repair(t.Context(), rolledBack, chainDef, RepairOptions{Backup: backup}))
	wantMissing(t, report, MissingInputs{First: 101, Last: 300, Backup: backup, Forked: true})
}

func TestRepairSaysWhichInputsOnlyTheBucketHas(t *testing.T) {
	journal, b := remoteHistory(t, 200)
	rolledBack := cloneDir(t, journal)
	extend(t, journal, 600)
	must(archiveTo(journal, b.remote()))
	last, remote := statusOf(b.readerOf(journal)).Bucket.InputSeq, b.remote()
	report := must(repairFrom(t, rolledBack, Remote{Connect: b.connect}))
	wantMissing(t, report, MissingInputs{First: 201, Last: last, Bucket: remote.Location})
	wantMissing(t, must(repairFrom(t, journal, remote)))
}

// convert replaces a file with another, as gzip, gunzip and mv do.
func convert(from, to string) {
	data := must(os.ReadFile(from))
	switch packed, pack := strings.HasSuffix(from, ".gz"), strings.HasSuffix(to, ".gz"); {
	case packed && !pack:
		data = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))))
	case pack && !packed:
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		must(w.Write(data))
		check(w.Close())
		data = out.Bytes()
	}
	check(os.WriteFile(to, data, 0o600))
	check(os.Remove(from))
}

func TestRepairUsesMisplacedSegments(t *testing.T) {
	sound := history(t, smallOptions(), 300, 500)
	must(archiveOffline(t, sound))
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
			dir := cloneDir(t, sound)
			for _, path := range glob(dir, c.pattern) {
				convert(path, c.to(dir, path))
			}
			before := contents(dir)
			plan := must(Repair(t.Context(), dir, chainDef, RepairOptions{}))
			if plan.OK || len(plan.Lost)+len(plan.Problems) > 0 || !maps.Equal(contents(dir), before) {
				t.Fatalf("the plan is %+v", plan)
			}

			// As a backup, the folder is read and not changed.
			other := cloneDir(t, sound)
			check(os.Remove(glob(other, "archive/input-*")[1]))
			check(os.Remove(glob(other, "input-*")[0]))
			if report := must(Repair(t.Context(), other, chainDef, RepairOptions{Apply: true, Backup: dir})); !report.OK || !maps.Equal(contents(dir), before) {
				t.Fatalf("the repair from the backup gives %+v", report)
			}

			if report := must(Repair(t.Context(), dir, Definition{}, RepairOptions{Apply: true})); !report.OK {
				t.Fatalf("the repair gives %+v", report)
			}
			submitThrough(openChain(t, dir, smallOptions()), 510)
			wantWhole(t, readerOf(dir), 510)
		})
	}
}

func TestRepairIgnoresAMisplacedCopyThatIsNotNeeded(t *testing.T) {
	dir := history(t, smallOptions(), 10)
	const name = "input-00000000000000000000.log"
	writeFile(dir, "archive/"+name, contents(dir)[name])
	extend(t, dir, 20)
	if report := repairNow(t, dir); !report.OK || len(report.Steps) > 0 {
		t.Fatalf("the report is %+v", report)
	}

	// The shorter copy must not replace the damaged one, which shows that there was more.
	flipBit(filepath.Join(dir, name), -100)
	damaged := contents(dir)[name]
	wantEqual(t, "whether inputs are lost, and the file stays", fmt.Sprint(len(repairNow(t, dir).Lost), contents(dir)[name] == damaged), "1 true")
}
