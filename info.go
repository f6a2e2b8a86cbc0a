package daybook

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// Info is what a journal was created with. It is kept in input record 0.
type Info struct {
	// Journal is the id that each of the journal's files carries, in hex.
	Journal string
	Created time.Time
	// Machine is the [Definition.Name], and Setup the [Options.Setup].
	Machine string
	Setup   []byte
	// Parent is set in a journal that [Reader.Restore] made: it is the id of the journal
	// whose history this one shares up to the input Fork, and Created too.
	Parent string
	Fork   uint64
}

// recordZero is the data of input record 0. It is JSON so that it can gain fields.
type recordZero struct {
	Machine string `json:"machine"`
	Setup   []byte `json:"setup"`
	Parent  string `json:"parent,omitempty"`
	Fork    uint64 `json:"fork,omitempty"`
}

// createFolder makes a journal under a new id in dir, which must exist.
func createFolder(fsys vfs.FS, dir string, zero recordZero, created time.Time) (*folder, error) {
	data, err := json.Marshal(zero)
	if err != nil {
		return nil, err
	}
	var id segment.ID
	rand.Read(id[:])
	f := newFolder(fsys, dir, id)
	return f, f.inputs.Create(appendInput(nil, created.UnixNano(), data))
}

func (f *folder) info(ctx context.Context) (Info, error) {
	it := f.inputs.Read(ctx, 0)
	defer it.Close()
	var zero recordZero
	if !it.Next() {
		return Info{}, it.Err() // the input log's proof makes a missing record 0 an error
	}
	in := inputOf(0, it.Record())
	if err := json.Unmarshal(in.Data, &zero); err != nil {
		return Info{}, &DamageError{File: f.inputs.File(store.Copy{}), Reason: fmt.Sprintf("record 0 is not a setup: %v", err)}
	}
	return Info{Journal: f.id.String(), Created: in.Time, Machine: zero.Machine, Setup: zero.Setup, Parent: zero.Parent, Fork: zero.Fork}, nil
}

// infoFor is info for a journal that must have been made for def.
func (f *folder) infoFor(ctx context.Context, def Definition) (Info, error) {
	if err := def.check(); err != nil {
		return Info{}, err
	}
	info, err := f.info(ctx)
	if err == nil && info.Machine != def.Name {
		err = fmt.Errorf("%w: the journal in %s was made for %q, and this program runs %q", ErrWrongMachine, f.dir, info.Machine, def.Name)
	}
	return info, err
}
