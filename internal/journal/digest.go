package journal

import (
	"context"

	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/segment"
)

// DigestStart returns the leaves that come before the first stored input after input 0. All hashing of records
// goes on from there.
func (h History) DigestStart(ctx context.Context) (digest.Point, error) {
	info, err := h.InfoAtCreation(ctx)
	if err != nil {
		return digest.Point{}, err
	}
	hashes, err := h.PrunedHashes()
	if err != nil {
		return digest.Point{}, err
	}
	start := digest.Point{Range: digest.Setup(info.Machine, info.Setup), Event: hashes.Event}
	return start, start.Merge(hashes.Range)
}

// PrunedHashes returns the leaves of the pruned inputs. Leaf 0 is not among them, so that a digest still proves the setup.
func (h History) PrunedHashes() (digest.Point, error) {
	start, err := h.ReadStart()
	if err != nil || !start.Any() {
		return digest.Point{Range: digest.EmptyAt(1)}, err
	}
	leaves, err := digest.ParseRange(start.Hashes)
	if err != nil || leaves.Begin() != 1 || leaves.End() != start.Input+1 {
		return digest.Point{}, &segment.DamageError{File: pruned.FileName, Reason: "its hashes are not those of the pruned inputs"}
	}
	return digest.Point{Range: leaves, Event: start.Event}, nil
}

// OpenedAs returns the public id that a writer runs under, which cannot change meanwhile. It does no I/O.
func (f *Folder) OpenedAs() string { return f.openedAs }
