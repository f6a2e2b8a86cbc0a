package service

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const otherDir = "/data/other"

func (r *rig) archive() {
	r.snapshot()
	if report := must.Get(r.j.Archive(r.Context())); report.Archived == 0 {
		r.Fatal("nothing was archived")
	}
}

func (r *rig) restore(opts daybook.RestoreOptions) {
	opts.Options = vfs.With(r.opts, r.sim.Disk.Start())
	must.Get(r.j.Reader().Restore(r.Context(), otherDir, r.def, opts))
	r.dir = otherDir
	r.restart(0)
}

// removeFiles closes the journal, and deletes the files whose paths have some text.
func (r *rig) removeFiles(part string) {
	must.Do(r.j.Close())
	process := r.sim.Disk.Start()
	for _, path := range r.sim.Disk.Paths() {
		if strings.Contains(path, part) {
			must.Do(process.Remove(path))
		}
	}
}

func (r *rig) repair(opts daybook.RepairOptions) {
	opts.Apply = true
	report := must.Get(daybook.Repair(r.Context(), r.dir, r.def, vfs.With(opts, r.sim.Disk.Start())))
	must.Equal(r, "whether the repair took steps and succeeded", report.OK && len(report.Steps) > 0, true)
	r.open()
}

func TestKeysHoldAcrossWhateverHappensToTheFolder(t *testing.T) {
	for name, happen := range map[string]func(*rig){
		"a kill":      (*rig).kill,
		"a restart":   func(r *rig) { r.restart(0) },
		"a power cut": func(r *rig) { r.sim.Disk = r.sim.Disk.Clone(0); r.sim.Disk.PowerCut(simfs.LoseAll); r.open() },
		"gzip":        func(r *rig) { r.archive(); r.kill() },
		"packed":      func(r *rig) { r.opts.Codec = "packed"; r.restart(0); r.archive(); r.kill() },
		"a new version": func(r *rig) {
			r.def.Version = "2"
			r.restart(0)
		},
		"lost snapshots": func(r *rig) { r.removeFiles(".snap"); r.open() },
		"lost events":    func(r *rig) { r.removeFiles("/events-"); r.repair(daybook.RepairOptions{}) },
		"rebuilt snapshots": func(r *rig) {
			must.Do(r.j.Close())
			r.repair(daybook.RepairOptions{RebuildSnapshots: true})
		},
		"a backup": func(r *rig) {
			must.Get(r.j.Reader().Backup(r.Context(), otherDir, daybook.BackupOptions{}))
			r.dir = otherDir
			r.restart(0)
		},
		"a restore": func(r *rig) { r.restore(daybook.RestoreOptions{}) },
		"a panic": func(r *rig) {
			_, err := r.try("", "", "panic")
			must.Fail(r, err, nil, "told to")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, func(r *rig) {
				r.send("", "before any key")
				calls := r.variedCalls("in a snapshot ", 30)
				r.snapshot()
				calls = append(calls, r.variedCalls("after it ", 8)...)
				happen(r)
				r.wantRepeats(calls...)
				_, err := r.try("ann", calls[0].Key, "other")
				must.Fail(r, err, daybook.ErrKeyReused)

				calls = append(calls, r.variedCalls("afterwards ", 4)...)
				r.restart(0)
				r.wantRepeats(calls...)
				r.wantReplay()
			})
		})
	}
}

func TestKeysHoldInTheBucket(t *testing.T) {
	for name, ack := range map[string]daybook.Ack{"answered by the disk": daybook.AckDisk, "answered by the bucket": daybook.AckBucket} {
		t.Run(name, func(t *testing.T) {
			bucket := fixture.NewBucket()
			onRig(t, func(r *rig) {
				r.send("", "before any key")
				calls := r.variedCalls("evicted ", 60)
				r.archive()
				must.Equal(r, "where the first call is", must.Get(r.j.Reader().LocateInput(r.Context(), 2)).Where, "remote")
				calls = append(calls, r.variedCalls("in the tail ", 8)...)
				r.wantRepeats(calls...)

				bucket.Inject(fixture.BucketFaults{OnlyArchives: true, Before: fixture.Outage.Before})
				errs := make(chan error, 20)
				for range cap(errs) {
					go func() { _, err := r.j.SubmitRequest(r.Context(), calls[0].Request); errs <- err }()
				}
				synctest.Wait()
				r.wantRepeats(calls[60:]...)
				must.Equal(r, "the repeats that have given the bucket up before those on the disk were answered", len(errs), 0)
				for range cap(errs) {
					must.Fail(r, <-errs, daybook.ErrUnknownOutcome, "input 2")
				}
				bucket.Inject(fixture.BucketFaults{})
				time.Sleep(time.Minute)

				elsewhere := must.Get(daybook.OpenBucketReader(r.Context(), bucket.Remote()))
				defer elsewhere.Close()
				must.Equal(r, "what a reader of the bucket gets", fmt.Sprint(logOf(elsewhere.Reader, r.began)), fmt.Sprint(logOf(r.j.Reader(), r.began)))

				r.sim.Disk = simfs.New(0)
				r.open()
				must.Equal(r, "whether it has resumed from a snapshot", r.j.Recovery().Snapshot > 0, true)
				r.wantRepeats(calls...)
				r.wantReplay()
			}, func(r *rig) { r.opts.Remote = bucket.Remote(); r.opts.Remote.Resume, r.opts.Remote.Ack = true, ack })
		})
	}
}

func TestARestoreToATimeKeepsTheKeysUpToIt(t *testing.T) {
	onRig(t, func(r *rig) {
		calls := r.variedCalls("k", 60)
		r.archive()
		for _, i := range []int{0, 1, 2, 3, 31, 59} {
			first := calls[i].first[0]
			must.Equal(r, "the input found by its time", must.Get(r.j.Reader().SearchInputs(r.Context(), first.Time)).Seq, first.Seq)
		}
		r.restore(daybook.RestoreOptions{UntilTime: calls[30].first[0].Time.Add(time.Microsecond)})
		r.wantRepeats(calls[:31]...)
		r.wantForgotten(calls[31:]...)
	})
}

func TestARestoreKeepsAsManyKeysAsItsOptionsSay(t *testing.T) {
	onRig(t, func(r *rig) {
		calls := r.variedCalls("k", 8)
		opts := vfs.With(r.opts, r.sim.Disk.Start())
		opts.KeyWindow = 3
		must.Get(r.j.Reader().Restore(r.Context(), otherDir, r.def, daybook.RestoreOptions{Options: opts}))
		r.dir = otherDir
		r.restart(0)
		r.wantForgotten(calls[:5]...)
		r.wantRepeats(calls[5:]...)
	})
}

// cutAfter goes on in a copy of the journal that ends at an input, as a crash may leave it.
func (r *rig) cutAfter(input uint64) {
	to := r.dir + "+"
	must.Get(r.j.Reader().Restore(r.Context(), to, r.def, daybook.RestoreOptions{UntilSeq: &input, Options: vfs.With(r.opts, r.sim.Disk.Start())}))
	r.dir = to
	r.restart(0)
}

func summary(results []daybook.Result) (text string) {
	for _, result := range results {
		text += fmt.Sprintf("[%s %t]", result.Events[0].Data, result.Repeat)
	}
	return text
}

func TestARepeatCompletesABatchThatWasCutTwice(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("k", "a", "b", "c", "d")
		r.cutAfter(1)
		must.Equal(r, "what is recalled", summary(must.Get(r.j.Recall(r.Context(), "", "k"))), "[1: a true]")
		_, err := r.try("", "k", "a", "b", "c", "other")
		must.Fail(r, err, daybook.ErrKeyReused)

		r.sim.Disk.SetFree(0)
		_, err = r.try("", "k", "a", "b", "c", "d")
		must.Fail(r, err, daybook.ErrUnknownOutcome, "has applied the first 1")
		r.sim.Disk.SetFree(1 << 30)

		r.send("other", "x", "y")
		must.Equal(r, "the second answer", summary(r.send("k", "a", "b", "c", "d")), "[1: a true][4: b false][5: c false][6: d false]")
		r.cutAfter(5)
		must.Equal(r, "the third", summary(r.send("k", "a", "b", "c", "d")), "[1: a true][4: b true][5: c true][6: d false]")
		must.Equal(r, "what is recalled", summary(must.Get(r.j.Recall(r.Context(), "", "k"))), "[1: a true][4: b true][5: c true][6: d true]")
	})
}

func TestTheRestOfAForgottenBatchIsNotTakenForThatOfANewOne(t *testing.T) {
	onRig(t, func(r *rig) {
		r.send("k", "a", "b")
		r.cutAfter(1)
		r.send("k", "a", "b")
		r.send("x", "pushes the key out, but not its rest")
		r.opts.KeyWindow = 100
		r.restart(0)

		r.send("k", "a", "b")
		r.cutAfter(4)
		must.Equal(r, "the answer", summary(r.send("k", "a", "b")), "[4: a true][5: b false]")
	}, func(r *rig) { r.opts.KeyWindow = 2 })
}

// Release 1 would take a tag for a part of its input. It refuses files of version 2.
func TestOnlyFilesWithKeysAreOfVersion2(t *testing.T) {
	onRig(t, func(r *rig) {
		versions := func() (text string) {
			files := r.sim.Disk.Files()
			for _, path := range slices.Sorted(maps.Keys(files)) {
				if strings.Contains(path, "/input-") || strings.HasSuffix(path, ".snap") {
					text += fmt.Sprintf("%s%d ", files[path][5:8], files[path][8])
				}
			}
			return text
		}
		r.send("", "in 0s ring", "pay")
		r.restart(0)
		must.Equal(r, "the versions without a key", versions(), "SEG1 SNP1 ")
		r.send("k", "pay")
		r.restart(0)
		r.send("", "quiet "+string(fixture.Filler), "quiet "+string(fixture.Filler), "quiet "+string(fixture.Filler))
		must.Equal(r, "the versions from the first key on", versions(), "SEG1 SEG2 SEG2 SEG2 SNP2 ")
	})
}
