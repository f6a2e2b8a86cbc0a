package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/vfs"
)

// markFile is in the folder of a journal on which serve --simulate has run.
const markFile = "SIMULATED"

// A simulationMark says which of a journal's inputs are make-believe. The log cannot: an
// order that was sent to try out the made-up market looks just like a real one.
type simulationMark struct {
	Journal string `json:"journal"`
	// RealFrom is the first input that came while no made-up market ran. It is 0 until the
	// journal is opened without one.
	RealFrom uint64 `json:"real_from,omitempty"`
}

// readMark returns nil if the folder has no mark, or that of another journal.
func readMark(dir, journal string) (*simulationMark, error) {
	text, err := os.ReadFile(filepath.Join(dir, markFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	mark := new(simulationMark)
	if readable := json.Unmarshal(text, mark) == nil; !readable || mark.Journal != journal {
		mark = nil
	}
	return mark, nil
}

func (m simulationMark) write(dir string) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return vfs.Publish(vfs.OS, vfs.Draft{Path: filepath.Join(dir, markFile), Write: vfs.Bytes(append(text, '\n'))})
}

// beginSimulation refuses a journal that holds real orders, and otherwise marks all of it,
// and whatever follows, as make-believe.
func beginSimulation(ctx context.Context, journal *daybook.Journal, dir string) error {
	if err := checkNothingIsReal(ctx, journal.Reader(), dir); err != nil {
		return err
	}
	info, err := journal.Reader().Info(ctx)
	if err != nil {
		return err
	}
	return simulationMark{Journal: info.Journal}.write(dir)
}

// endSimulation marks whatever follows as real, if a made-up market has run on the
// journal. Every other writer calls it before its first input.
func endSimulation(ctx context.Context, journal *daybook.Journal, dir string) error {
	info, err := journal.Reader().Info(ctx)
	if err != nil {
		return err
	}
	mark, err := readMark(dir, info.Journal)
	if err != nil {
		return err
	}
	next := journal.Durable().Input + 1
	if mark == nil {
		if next <= uint64(len(simulate.Opening())) || !looksSimulated(ctx, journal.Reader(), info) {
			return nil
		}
		mark = &simulationMark{Journal: info.Journal}
	}
	if mark.RealFrom != 0 && mark.RealFrom <= next {
		return nil
	}
	mark.RealFrom = next
	return mark.write(dir)
}

// looksSimulated is false for a journal that cannot be read, on which --simulate is refused too.
func looksSimulated(ctx context.Context, reader *daybook.Reader, info daybook.Info) bool {
	seq, err := findRealInputUnmarked(ctx, reader, info)
	return err == nil && seq == 0
}

// checkNothingIsReal refuses a journal whose orders a made-up market must not touch.
func checkNothingIsReal(ctx context.Context, reader *daybook.Reader, dir string) error {
	seq, err := findRealInput(ctx, reader, dir)
	if err != nil {
		return fmt.Errorf("cannot tell whether the journal in %s holds real orders: %w", dir, err)
	}
	if seq != 0 {
		return command.Advise(
			command.Usagef("--simulate would fill and cancel real orders, for good: input %d of the journal in %s did not come from a made-up market", seq, dir),
			"Give the made-up market a new journal with --dir, or leave out --simulate.")
	}
	return nil
}

// findRealInput returns the seq of an input that is not make-believe, or 0.
func findRealInput(ctx context.Context, reader *daybook.Reader, dir string) (uint64, error) {
	info, err := reader.Info(ctx)
	if err != nil {
		return 0, err
	}
	switch mark, err := readMark(dir, info.Journal); {
	case err != nil:
		return 0, err
	case mark == nil:
		return findRealInputUnmarked(ctx, reader, info)
	case mark.RealFrom != 0:
		for input, err := range reader.Inputs(ctx, mark.RealFrom) {
			return input.Seq, err
		}
	}
	return 0, nil
}

// findRealInputUnmarked judges a journal without a mark, such as a backup, by its two ends.
// It must open as every market does, and at the journal's own time, which a loaded file does
// not. And the market must have sent its last input, or it was put to other use afterwards.
func findRealInputUnmarked(ctx context.Context, reader *daybook.Reader, info daybook.Info) (uint64, error) {
	opening := simulate.Opening()
	for input, err := range reader.Inputs(ctx, 1) {
		if err != nil {
			return 0, err
		}
		if c, err := exchange.DecodeCommand(input.Data); err != nil || c != opening[0] || input.Time.Before(info.Created) {
			return input.Seq, nil
		}
		if opening = opening[1:]; len(opening) == 0 {
			break
		}
	}
	status, err := reader.Status(ctx, daybook.StatusOptions{})
	if err != nil {
		return 0, err
	}
	// A real session may end with a halt of one of the market's symbols, so the last few count.
	const lastInputs = 100
	for input, err := range reader.Inputs(ctx, max(status.Input.LastSeq, lastInputs)-lastInputs+1) {
		if err != nil {
			return 0, err
		}
		if c, err := exchange.DecodeCommand(input.Data); err != nil || !simulate.CouldSend(c) || input.Time.Before(info.Created) {
			return input.Seq, nil
		}
	}
	return 0, nil
}
