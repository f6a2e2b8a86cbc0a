package snapshot

import (
	"context"
	"fmt"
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
	size, err := d.Write(ctx, from.Header, from.contents())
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

func (f *File) contents() Contents {
	return Contents{State: f.State(), Keys: f.Keys(), KeyCount: f.KeyCount}
}
