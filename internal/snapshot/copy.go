package snapshot

import (
	"context"
	"fmt"
	"io"
)

// Copy gives the folder a verified snapshot from another folder of the same journal,
// unless it has that one already. It returns the bytes that it wrote.
func (d Folder) Copy(ctx context.Context, from *File) (int64, error) {
	if have, err := d.OpenSound(ctx, from.Input); err == nil {
		have.Close()
		if have.Header == from.Header {
			return 0, nil
		}
	}
	size, err := d.Write(ctx, from.Header, stateOf{from})
	if err != nil {
		return 0, err
	}
	back, err := d.OpenSound(ctx, from.Input)
	if err != nil {
		return 0, err
	}
	back.Close()
	if back.bodyCRC != from.bodyCRC {
		return 0, fmt.Errorf("%s changed while it was being copied", from.Name)
	}
	return size, nil
}

type stateOf struct{ file *File }

func (s stateOf) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, s.file.State()) }
