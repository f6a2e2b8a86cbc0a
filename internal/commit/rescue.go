package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/snapshot"
)

// longRebuild is the number of replayed inputs from which a snapshot is worth taking for the next.
const longRebuild = 10_000

// A FolderRescue is the [Rescuer] of a journal in a folder.
type FolderRescue struct {
	Folder  *journal.Folder
	Machine machine.Definition
	Logger  *slog.Logger
	// WantSnapshot asks for one, and does not wait.
	WantSnapshot func()
}

// Save implements [Rescuer].
func (r FolderRescue) Save(f Failure) string {
	reason, stack := machine.Describe(f.Cause)
	details := fmt.Sprintf("machine: %s %q\ncaller:  %q\ntime:    %s\nseq:     %d, had it been logged\n\n%s",
		r.Machine.Name, r.Machine.Version, f.Caller, f.Input.Time.Format(time.RFC3339Nano), f.Input.Seq, stack)
	file, err := r.Folder.SavePanic(f.Input.Data, reason, details)
	if err != nil {
		r.Logger.Error("cannot save the input that the machine failed on", "error", err)
	}
	r.Logger.Error("the machine failed on an input, which was not logged", "reason", reason, "caller", f.Caller, "saved_in", file)
	return file
}

// Rebuild implements [Rescuer]. It replays from the newest snapshot that the machine accepts.
func (r FolderRescue) Rebuild(ctx context.Context, at snapshot.Point) (machine.Machine, error) {
	began := time.Now()
	program, err := machine.Load(ctx, r.Folder.History(), r.Machine)
	if err != nil {
		return nil, err
	}
	plan := machine.Plan{LastLogged: at.Event}
	if plan.From, plan.Machine, err = r.restoreNewest(ctx, program); err != nil {
		return nil, err
	}
	if plan.From != nil {
		defer plan.From.Close()
	}
	replay, err := program.Replay(ctx, plan)
	if err != nil {
		return nil, err
	}
	defer replay.Close()
	inputs := at.Input - replay.Input
	if err := replay.RunTo(at.Input, func() error { return nil }); err != nil {
		return nil, err
	}
	if inputs >= longRebuild {
		r.WantSnapshot()
	}
	r.Logger.Info("rebuilt the machine, so inputs are taken again", "replayed", inputs, "took", time.Since(began).Round(time.Millisecond))
	return replay.Machine, nil
}

// restoreNewest returns nil if no snapshot will do. It checks the one that it uses afresh, since
// decay that the folder has not noticed yet would otherwise become the machine's state.
func (r FolderRescue) restoreNewest(ctx context.Context, program machine.Program) (*snapshot.File, machine.Machine, error) {
	inputs, err := r.Folder.Snapshots.List()
	for _, input := range slices.Backward(inputs) {
		file, err := r.Folder.Snapshots.OpenSound(ctx, input)
		if errors.Is(err, fs.ErrNotExist) {
			if now, _ := r.Folder.Snapshots.List(); !slices.Equal(now, inputs) {
				return r.restoreNewest(ctx, program) // a newer one has replaced it
			}
		}
		if err == nil {
			var m machine.Machine
			if m, err = program.Restore(program.Info.Setup, file); err == nil {
				return file, m, nil
			}
			file.Close()
		}
		r.Logger.Warn("skipped a snapshot that the machine cannot be rebuilt from", "file", snapshot.Name(input), "error", err)
	}
	return nil, nil, err
}
