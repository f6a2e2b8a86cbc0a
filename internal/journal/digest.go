package journal

import (
	"context"

	"github.com/daybook/daybook/internal/digest"
)

// DigestStart returns the leaves that come before the first stored input after input 0. All hashing of records
// goes on from there.
func (h History) DigestStart(ctx context.Context) (digest.Point, error) {
	info, err := h.InfoAtCreation(ctx)
	if err != nil {
		return digest.Point{}, err
	}
	return digest.Point{Range: digest.Setup(info.Machine, info.Setup)}, nil
}

// OpenedAs returns the public id that a writer runs under, which cannot change meanwhile. It does no I/O.
func (f *Folder) OpenedAs() string { return f.openedAs }
