package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/daybook/daybook"
)

// cursorName is the read model's name in the journal's status.
const cursorName = "activity"

// saveEvery bounds how many events a crash makes the read model read again.
const saveEvery = 1000

// An activity is a read model: a view that is computed from the events alone, in any
// process. Its position in history is saved atomically with its data, so no crash can
// make it skip an event or count one twice.
type activity struct {
	Checkpoint daybook.Checkpoint `json:"checkpoint"`
	Accounts   map[string]account `json:"accounts"`
}

type account struct {
	Transfers int   `json:"transfers"`
	Cents     int64 `json:"cents"`
}

// catchUp brings the read model in the file at path up to date. It calls saved with the
// last event in the file, each time that it has written that.
func catchUp(ctx context.Context, r *daybook.Reader, path string, saved func(seq uint64) error) (*activity, error) {
	a, err := load(ctx, r, path)
	if err != nil {
		return nil, err
	}
	events, err := r.Subscribe(ctx, a.Checkpoint)
	if _, forked := errors.AsType[*daybook.ForkError](err); forked {
		// The model has counted events that this journal does not have, and it cannot undo them.
		a = newActivity()
		events, err = r.Subscribe(ctx, a.Checkpoint)
	}
	if err != nil {
		return nil, err
	}
	defer events.Close()
	commit := func() error {
		a.Checkpoint = events.Checkpoint()
		if err := a.save(path); err != nil {
			return err
		}
		return saved(a.Checkpoint.Seq)
	}
	for !events.CaughtUp() {
		if !events.Next() {
			return nil, events.Err()
		}
		e := events.Event()
		err := a.add(e)
		if err == nil && e.Last && e.Seq-a.Checkpoint.Seq >= saveEvery {
			err = commit()
		}
		if err != nil {
			return nil, err
		}
	}
	return a, commit()
}

func newActivity() *activity { return &activity{Accounts: map[string]account{}} }

func (a *activity) add(logged daybook.Event) error {
	var out event
	if err := json.Unmarshal(logged.Data, &out); err != nil {
		return err
	}
	if out.Type == "posted" {
		from := a.Accounts[out.From]
		a.Accounts[out.From] = account{from.Transfers + 1, from.Cents - out.Cents}
		to := a.Accounts[out.To]
		a.Accounts[out.To] = account{to.Transfers + 1, to.Cents + out.Cents}
	}
	return nil
}

// load starts from the beginning if there is no file, or no checkpoint in it.
func load(ctx context.Context, r *daybook.Reader, path string) (*activity, error) {
	info, err := r.Info(ctx)
	if err != nil {
		return nil, err
	}
	if info.Machine != definition.Name {
		return nil, fmt.Errorf("%w: the journal was made for %q", daybook.ErrWrongMachine, info.Machine)
	}
	var a activity
	data, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(data, &a) != nil || a.Accounts == nil) {
		return nil, fmt.Errorf("%s is not the read model: name another file, or delete it to start from the beginning", path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if a.Checkpoint.Seq == 0 {
		return newActivity(), nil
	}
	return &a, nil
}

// save replaces the file in one step. A database would use a transaction. If a power
// cut undoes the rename, the old file is still right, so the folder is not synced.
func (a *activity) save(path string) error {
	temp, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = json.NewEncoder(temp).Encode(a); err == nil {
		err = temp.Sync()
	}
	if err := errors.Join(err, temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
