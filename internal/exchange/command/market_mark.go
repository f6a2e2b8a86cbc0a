package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/vfs"
)

// markFile is in the folder of a journal on which serve --simulate has run.
const markFile = "SIMULATED"

// A simulationMark says which of a journal's inputs are make-believe. The log cannot: an
// order that was sent to try out the simulated market looks just like a real one.
type simulationMark struct {
	Journal string `json:"journal"`
	// RealFrom is the first input that came, or will come, while no simulated market ran. It
	// is 0 while one runs, and after a crash until the journal is opened without one.
	RealFrom uint64 `json:"real_from,omitempty"`
	// Unchecked says that the mark was added to a journal that had none, so that it does
	// not vouch for the inputs before RealFrom.
	Unchecked bool `json:"unchecked,omitempty"`
}

// readMark returns nil if the folder has no mark, or that of an unrelated journal.
func readMark(dir string, info daybook.Info) (*simulationMark, error) {
	text, err := os.ReadFile(filepath.Join(dir, markFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	mark := new(simulationMark)
	readable := json.Unmarshal(text, mark) == nil
	parent, forked := findAncestor(info, mark.Journal)
	switch {
	case readable && forked:
		// It says nothing of the inputs after the fork.
		mark.Journal, mark.RealFrom = info.Journal, min(cmp.Or(mark.RealFrom, math.MaxUint64), parent.Input+1)
	case !readable || mark.Journal != info.Journal:
		mark = nil
	}
	return mark, nil
}

func findAncestor(info daybook.Info, journal string) (_ daybook.Ancestor, found bool) {
	for _, a := range info.Ancestors {
		if a.Journal == journal {
			return a, true
		}
	}
	return daybook.Ancestor{}, false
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

// endSimulation marks whatever follows as real, if a simulated market has run on the
// journal. Every other writer calls it before its first input, and the market after its last.
func endSimulation(ctx context.Context, journal *daybook.Journal, dir string) error {
	info, err := journal.Reader().Info(ctx)
	if err != nil {
		return err
	}
	mark, err := readMark(dir, info)
	if err != nil {
		return err
	}
	next := journal.Durable().Input + 1
	if mark == nil {
		if next <= uint64(len(simulate.Opening())) || !opensAsSimulation(ctx, journal.Reader(), info) {
			return nil
		}
		mark = &simulationMark{Journal: info.Journal, Unchecked: true}
	}
	if mark.RealFrom != 0 && mark.RealFrom <= next {
		return nil
	}
	mark.RealFrom = next
	return mark.write(dir)
}

// opensAsSimulation is false for a journal that cannot be read, on which --simulate is refused too.
func opensAsSimulation(ctx context.Context, reader *daybook.Reader, info daybook.Info) bool {
	// The first inputs may be only in a bucket that is away, which must not hold up a start.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	seq, err := findRealInputUnmarked(ctx, reader, info, uint64(len(simulate.Opening())))
	return err == nil && seq == 0
}

// checkNothingIsReal refuses a journal whose orders a simulated market must not touch.
func checkNothingIsReal(ctx context.Context, reader *daybook.Reader, dir string) error {
	seq, err := findRealInput(ctx, reader, dir)
	if err != nil {
		return fmt.Errorf("cannot tell whether the journal in %s holds real orders: %w", dir, err)
	}
	if seq != 0 {
		return realInputError(seq, dir)
	}
	return nil
}

func realInputError(seq uint64, dir string) error {
	return command.Advise(
		command.Usagef("--simulate would fill and cancel real orders, for good: input %d of the journal in %s did not come from a simulated market", seq, dir),
		"Give the simulated market a new journal with --dir, or leave out --simulate.")
}

// findRealInput returns the seq of an input that is not make-believe, or 0.
func findRealInput(ctx context.Context, reader *daybook.Reader, dir string) (uint64, error) {
	info, err := reader.Info(ctx)
	if err != nil {
		return 0, err
	}
	mark, err := readMark(dir, info)
	if err != nil {
		return 0, err
	}
	if mark != nil && mark.RealFrom != 0 {
		for input, err := range reader.Inputs(ctx, mark.RealFrom) {
			if err != nil {
				return 0, err
			}
			// An order that only tried out the market may expire after the market has ended.
			if c, err := exchange.DecodeCommand(input.Data); err != nil || c.Type != exchange.Expire {
				return input.Seq, nil
			}
		}
	}
	if mark == nil || mark.Unchecked {
		return findRealInputUnmarked(ctx, reader, info, math.MaxUint64)
	}
	return 0, nil
}

// findRealInputUnmarked judges a journal without a mark, such as a backup, by every input up
// to last. Each must be one that a market could have sent, and at the journal's own time,
// which a loaded file does not have. So an order that only tried out the market counts as real.
func findRealInputUnmarked(ctx context.Context, reader *daybook.Reader, info daybook.Info, last uint64) (uint64, error) {
	market := simulate.NewRecognizer()
	for input, err := range reader.Inputs(ctx, 1) {
		if err != nil {
			return 0, err
		}
		c, err := exchange.DecodeCommand(input.Data)
		if err != nil || !market.Accepts(c) || input.Time.Before(info.Created) {
			return input.Seq, nil
		}
		if input.Seq == last {
			break
		}
	}
	return 0, nil
}
