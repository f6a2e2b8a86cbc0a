package daybook_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const (
	specimenDir    = "/journal"
	specimenBackup = "/backup"
)

// A specimen is a small journal with every kind of file, and a backup of it.
type specimen struct {
	disk           *simfs.Disk
	files          map[string]string // by path from the journal's folder
	inputs, events []string
	status         Status
}

// newSpecimen leaves the journal closed, or else as a killed writer would.
func newSpecimen(killed bool) *specimen {
	ctx, s := context.Background(), &specimen{disk: simfs.New(1), files: map[string]string{}}
	opts := smallOptions()
	opts = vfs.With(opts, s.disk.Start())
	opts.KeepSnapshots = 1
	var last uint64
	for _, c := range codec.All {
		opts.Codec = c.Name
		j := must(Open(ctx, specimenDir, chainDef, opts))
		last += 70
		submitThrough(j, last)
		must(j.Snapshot(ctx))
		must(j.Archive(ctx))
		check(j.Close())
	}
	opts.KeepSnapshots = 3
	j := must(Open(ctx, specimenDir, chainDef, opts))
	submitThrough(j, last+60)
	must(j.Snapshot(ctx))
	check(j.Reader().SetCursor(ctx, "reader", 20))
	submitThrough(j, last+60+(7-last%4)) // the last input has events
	if killed {
		s.disk = s.disk.Clone(1)
	}
	check(j.Close())

	r := s.reader(s.disk.Start())
	must(r.Backup(ctx, specimenBackup, BackupOptions{}))
	s.inputs, s.events, s.status = must(collect(r.Inputs(ctx, 1))), must(collect(r.Events(ctx, 1))), statusOf(r)
	for name, content := range s.disk.Files() {
		if name, ok := strings.CutPrefix(name, specimenDir+"/"); ok && name != timesFile && name != "LOCK" && name != primaryMarker {
			s.files[name] = content
		}
	}
	return s
}

func (*specimen) reader(fsys vfs.FS) *Reader {
	return must(OpenReader(specimenDir, vfs.With(ReadOptions{}, fsys)))
}

// harmed returns a disk on which one file has other content, or none if that is nil.
func (s *specimen) harmed(name string, content *string) *simfs.Disk {
	disk := s.disk.Clone(1)
	harm(disk, name, content)
	return disk
}

func harm(disk *simfs.Disk, name string, content *string) {
	fsys, file := disk.Start(), path.Join(specimenDir, name)
	if content == nil {
		check(fsys.Remove(file))
		check(fsys.SyncDir(path.Dir(file)))
		return
	}
	check(vfs.Publish(fsys, vfs.Draft{Path: file, Write: vfs.Bytes([]byte(*content))}))
}

func flipped(content string, offset int) *string {
	b := []byte(content)
	b[offset] ^= 1 << (offset % 8)
	return new(string(b))
}

// harmlessFrom returns the offset in a file from which verify need not notice damage,
// as docs/format.md lists such places.
func (s *specimen) harmlessFrom(name string, killed bool) int {
	input, events := s.status.Input.Segments, s.status.Events.Segments
	switch last := events[len(events)-1]; {
	case name == input[len(input)-1].File && killed:
		return int(input[len(input)-1].Bytes) // the zeros after the last batch
	case name == last.File && killed:
		// The events after the snapshot, which a later batch may vouch for.
		return s.offsetAfter(name, s.status.Snapshots[len(s.status.Snapshots)-1].EventSeq)
	case name == input[len(input)-1].File, name == last.File:
		return len(s.files[name]) - segment.BatchHeaderSize // the last mark
	}
	return len(s.files[name]) + 1
}

// offsetAfter finds where the batch after seq begins in a live segment.
func (s *specimen) offsetAfter(name string, seq uint64) int {
	b := []byte(s.files[name])
	framer, offset := must(segment.ParseHeader(b)).Framer(), segment.HeaderSize
	for {
		h, ok := framer.Parse(b[offset:], int64(offset))
		if !ok || h.First > seq {
			return offset
		}
		offset += segment.BatchHeaderSize + h.Length
	}
}

// examine puts a harmed journal to its readers. It reports whether verify passes.
func (s *specimen) examine(disk *simfs.Disk, thorough bool) (passes bool, _ error) {
	ctx, fsys := context.Background(), disk.Start()
	r := s.reader(fsys)
	verified, err := r.Verify(ctx, VerifyOptions{})
	if err != nil {
		return false, fmt.Errorf("verify: %w", err)
	}
	inputs, errInputs := collect(r.Inputs(ctx, 1))
	events, errEvents := collect(r.Events(ctx, 1))
	var errCheck, errStatus error
	if thorough || verified.OK {
		_, errCheck = r.Check(ctx, chainDef, CheckOptions{})
		_, errStatus = r.Status(ctx, StatusOptions{})
	}
	for _, err := range []error{errInputs, errEvents, errCheck} {
		if err != nil && (verified.OK || !isDamage(err)) {
			return false, fmt.Errorf("verify gives %v, and a reader: %w", verified.Problems, err)
		}
	}
	vouched := s.status.Snapshots[len(s.status.Snapshots)-1].EventSeq
	switch {
	case errStatus != nil:
		return false, fmt.Errorf("status: %w", errStatus)
	case !slices.Equal(inputs, s.inputs[:len(inputs)]), !slices.Equal(events, s.events[:len(events)]):
		return false, errors.New("a reader gave a wrong record")
	case errInputs == nil && len(inputs) < len(s.inputs), errEvents == nil && uint64(len(events)) < vouched:
		return false, fmt.Errorf("%d inputs and %d events were given as the whole history", len(inputs), len(events))
	}
	if verified.OK {
		return true, s.checkWhole(fsys)
	}
	return false, nil
}

// checkWhole checks that the journal opens, and then has all of its history.
func (s *specimen) checkWhole(fsys vfs.FS) error {
	ctx, opts := context.Background(), smallOptions()
	opts = vfs.With(opts, fsys)
	j, err := Open(ctx, specimenDir, chainDef, opts)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	defer j.Close()
	inputs, errInputs := collect(j.Reader().Inputs(ctx, 1))
	events, errEvents := collect(j.Reader().Events(ctx, 1))
	_, errCheck := j.Reader().Check(ctx, chainDef, CheckOptions{})
	if err = errors.Join(errInputs, errEvents, errCheck); err == nil && (!slices.Equal(inputs, s.inputs) || !slices.Equal(events, s.events)) {
		return fmt.Errorf("it opens with %d inputs and %d events", len(inputs), len(events))
	}
	return err
}

// mend repairs a journal that verify has failed. Only a harmed input segment may need
// the backup, and only the last may be beyond its help.
func (s *specimen) mend(disk *simfs.Disk, name string) error {
	ctx, fsys, before := context.Background(), disk.Start(), disk.Files()
	plan, err := Repair(ctx, specimenDir, chainDef, vfs.With(RepairOptions{}, fsys))
	if err != nil || plan.OK || !maps.Equal(disk.Files(), before) {
		return errors.Join(err, fmt.Errorf("the plan is %+v, or it has changed a file", plan))
	}
	opts := vfs.With(RepairOptions{Apply: true}, fsys)
	if len(plan.Lost) > 0 {
		readable, _ := collect(s.reader(fsys).Inputs(ctx, 1))
		if first := plan.Lost[0].First; !strings.Contains(name, "input-") || max(first, 1)-1 < uint64(len(readable)) {
			return fmt.Errorf("%d inputs can be read, and the plan is %+v", len(readable), plan)
		}
		opts.Backup = specimenBackup
	}
	done, err := Repair(ctx, specimenDir, chainDef, opts)
	if segments := s.status.Input.Segments; err == nil && len(done.Lost) > 0 && name == segments[len(segments)-1].File &&
		len(before[path.Join(specimenDir, name)]) < len(s.files[name]) {
		return nil // what was cut off may have been more than the backup has
	}
	if err != nil || !done.OK {
		return errors.Join(err, fmt.Errorf("the repair gives %+v", done))
	}
	if harmed, ok := before[path.Join(specimenDir, name)]; ok && !slices.Contains(slices.Collect(maps.Values(disk.Files())), harmed) {
		return fmt.Errorf("the damaged file is gone after %+v", done)
	}
	return s.checkWhole(fsys)
}

func TestDamageSweep(t *testing.T) {
	// Every case is verified and read. One in repairEvery also gets a status, a replay
	// check and a repair.
	const repairEvery = 13
	stride := 47
	if testing.Short() {
		stride = 211
	}
	for what, killed := range map[string]bool{"closed": false, "killed": true} {
		t.Run(what, func(t *testing.T) {
			s := newSpecimen(killed)
			var cases, harmless, repairs atomic.Int64
			t.Cleanup(func() {
				t.Logf("%d files, %d cases, %d of them harmless, %d repairs", len(s.files), cases.Load(), harmless.Load(), repairs.Load())
			})
			for name, content := range s.files {
				from := s.harmlessFrom(name, killed)
				if killed && from > len(content) {
					continue // it is as in the closed journal
				}
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					try := func(how string, offset int, content *string, mayPass bool) {
						cases.Add(1)
						disk, thorough := s.harmed(name, content), offset%repairEvery == 0
						passes, err := s.examine(disk, thorough)
						if passes {
							harmless.Add(1)
						} else if err == nil && thorough {
							repairs.Add(1)
							err = s.mend(disk, name)
						}
						if err != nil || passes && !mayPass {
							t.Fatalf("%s at %d: verify passes: %v; %v", how, offset, passes, err)
						}
					}
					for offset := range len(content) {
						if !sweep.Picks(offset, len(content), stride) {
							continue
						}
						try("a flipped bit", offset, flipped(content, offset), offset >= from)
						try("a cut", offset, new(content[:offset]), offset >= from)
					}
					try("a byte more", 0, new(content+"x"), from <= len(content))
					try("removal", 0, nil, !strings.Contains(name, ".log"))
				})
			}
		})
	}
}
