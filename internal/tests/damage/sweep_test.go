package damage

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

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// An original is the undamaged journal, against which each damaged copy is judged.
type original struct{ *fixture.Reference }

// with returns a disk on which one file has other content, or none if that is nil.
func (s original) with(name string, content *string) *simfs.Disk {
	disk := s.Disk.Clone(1)
	fixture.ReplaceFile(disk, name, content)
	return disk
}

// harmlessFrom returns the offset in a file from which verify need not notice damage,
// as docs/format.md lists such places.
func (s original) harmlessFrom(name string, killed bool) int {
	input, events := s.Status.Input.Segments, s.Status.Events.Segments
	switch last := events[len(events)-1]; {
	case name == input[len(input)-1].File && killed:
		return int(input[len(input)-1].Bytes) // the zeros after the last batch
	case name == last.File && killed:
		// The events after the snapshot, which a later batch may vouch for.
		return s.offsetAfter(name, s.Status.Snapshots[len(s.Status.Snapshots)-1].EventSeq)
	case name == input[len(input)-1].File, name == last.File:
		return len(s.Files[name]) - segment.BatchHeaderSize // the last mark
	}
	return len(s.Files[name]) + 1
}

// offsetAfter finds where the batch after seq begins in a live segment.
func (s original) offsetAfter(name string, seq uint64) int {
	b := []byte(s.Files[name])
	framer, offset := must.Get(segment.ParseHeader(b)).Framer(), segment.HeaderSize
	for {
		h, ok := framer.Parse(b[offset:], int64(offset))
		if !ok || h.First > seq {
			return offset
		}
		offset += segment.BatchHeaderSize + h.Length
	}
}

// examine puts a harmed journal to its readers. It reports whether verify passes.
func (s original) examine(disk *simfs.Disk, thorough bool) (passes bool, _ error) {
	ctx, fsys := context.Background(), disk.Start()
	r := s.Reader(fsys)
	verified, err := r.Verify(ctx, daybook.VerifyOptions{})
	if err != nil {
		return false, fmt.Errorf("verify: %w", err)
	}
	inputs, errInputs := fixture.Collect(r.Inputs(ctx, 1))
	events, errEvents := fixture.Collect(r.Events(ctx, 1))
	var errCheck, errStatus error
	if thorough || verified.OK {
		_, errCheck = r.Check(ctx, fixture.ChainDef, daybook.CheckOptions{})
		_, errStatus = r.Status(ctx, daybook.StatusOptions{})
	}
	for _, err := range []error{errInputs, errEvents, errCheck} {
		if err != nil && (verified.OK || !fixture.IsDamage(err)) {
			return false, fmt.Errorf("verify gives %v, and a reader: %w", verified.Problems, err)
		}
	}
	if err := s.checkState(r, verified.OK); err != nil {
		return false, err
	}
	vouched := s.Status.Snapshots[len(s.Status.Snapshots)-1].EventSeq
	switch {
	case errStatus != nil:
		return false, fmt.Errorf("status: %w", errStatus)
	case !slices.Equal(inputs, s.Inputs[:len(inputs)]), !slices.Equal(events, s.Events[:len(events)]):
		return false, errors.New("a reader gave a wrong record")
	case errInputs == nil && len(inputs) < len(s.Inputs), errEvents == nil && uint64(len(events)) < vouched:
		return false, fmt.Errorf("%d inputs and %d events were given as the whole history", len(inputs), len(events))
	}
	if verified.OK {
		return true, s.checkWhole(fsys)
	}
	return false, nil
}

// checkState checks that the state just after the newest archived snapshot is right, or else is damage.
func (s original) checkState(r *daybook.Reader, intact bool) error {
	seq := s.Status.ArchivedSnapshots.LastInput + 1
	state, err := r.StateAt(context.Background(), fixture.ChainDef, daybook.AfterInput(seq))
	switch {
	case err != nil && (intact || !fixture.IsDamage(err)):
		return fmt.Errorf("the state: %w", err)
	case err == nil && *state.Machine.(*fixture.Chain) != fixture.ChainAfter(seq):
		return errors.New("a reader gave a wrong state")
	}
	return nil
}

// checkWhole checks that the journal opens, and then has all of its history.
func (s original) checkWhole(fsys vfs.FS) error {
	ctx, opts := context.Background(), fixture.SmallOptions()
	opts = vfs.With(opts, fsys)
	j, err := daybook.Open(ctx, fixture.ReferenceDir, fixture.ChainDef, opts)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	defer j.Close()
	inputs, errInputs := fixture.Collect(j.Reader().Inputs(ctx, 1))
	events, errEvents := fixture.Collect(j.Reader().Events(ctx, 1))
	_, errCheck := j.Reader().Check(ctx, fixture.ChainDef, daybook.CheckOptions{})
	if err = errors.Join(errInputs, errEvents, errCheck); err == nil && (!slices.Equal(inputs, s.Inputs) || !slices.Equal(events, s.Events)) {
		return fmt.Errorf("it opens with %d inputs and %d events", len(inputs), len(events))
	}
	return err
}

// repair repairs a journal that verify has failed. Only a harmed input segment may need
// the backup, and only the last may be beyond its help.
func (s original) repair(disk *simfs.Disk, name string) error {
	ctx, fsys, before := context.Background(), disk.Start(), disk.Files()
	plan, err := daybook.Repair(ctx, fixture.ReferenceDir, fixture.ChainDef, vfs.With(daybook.RepairOptions{}, fsys))
	if err != nil || plan.OK || !maps.Equal(disk.Files(), before) {
		return errors.Join(err, fmt.Errorf("the plan is %+v, or it has changed a file", plan))
	}
	opts := vfs.With(daybook.RepairOptions{Apply: true}, fsys)
	if len(plan.Lost) > 0 {
		readable, _ := fixture.Collect(s.Reader(fsys).Inputs(ctx, 1))
		if first := plan.Lost[0].First; !strings.Contains(name, "input-") || max(first, 1)-1 < uint64(len(readable)) {
			return fmt.Errorf("%d inputs can be read, and the plan is %+v", len(readable), plan)
		}
		opts.Backup = fixture.ReferenceBackup
	}
	done, err := daybook.Repair(ctx, fixture.ReferenceDir, fixture.ChainDef, opts)
	if segments := s.Status.Input.Segments; err == nil && len(done.Lost) > 0 && name == segments[len(segments)-1].File &&
		len(before[path.Join(fixture.ReferenceDir, name)]) < len(s.Files[name]) {
		return nil // what was cut off may have been more than the backup has
	}
	if err != nil || !done.OK {
		return errors.Join(err, fmt.Errorf("the repair gives %+v", done))
	}
	if harmed, ok := before[path.Join(fixture.ReferenceDir, name)]; ok && !slices.Contains(slices.Collect(maps.Values(disk.Files())), harmed) {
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
			s := original{fixture.NewReference(killed)}
			must.Equal(t, "whether it has archived snapshots", s.Status.ArchivedSnapshots.Archived.Snapshots > 0, true)
			var cases, harmless, repairs atomic.Int64
			t.Cleanup(func() {
				t.Logf("%d files, %d cases, %d of them harmless, %d repairs", len(s.Files), cases.Load(), harmless.Load(), repairs.Load())
			})
			for name, content := range s.Files {
				from := s.harmlessFrom(name, killed)
				if killed && from > len(content) {
					continue // it is as in the closed journal
				}
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					try := func(how string, offset int, content *string, mayPass bool) {
						cases.Add(1)
						disk, thorough := s.with(name, content), offset%repairEvery == 0
						passes, err := s.examine(disk, thorough)
						if passes {
							harmless.Add(1)
						} else if err == nil && thorough {
							repairs.Add(1)
							err = s.repair(disk, name)
						}
						if err != nil || passes && !mayPass {
							t.Fatalf("%s at %d: verify passes: %v; %v", how, offset, passes, err)
						}
					}
					for offset := range len(content) {
						if !sweep.Picks(offset, len(content), stride) {
							continue
						}
						try("a flipped bit", offset, fixture.Flipped(content, offset), offset >= from)
						try("a cut", offset, new(content[:offset]), offset >= from)
					}
					try("a byte more", 0, new(content+"x"), from <= len(content))
					try("removal", 0, nil, !strings.Contains(name, ".log") && name != "LINEAGE")
				})
			}
		})
	}
}
