package archived

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/vfs"
)

// An Upload makes the snapshots follow the input log's archives, to the bucket and off the disk. It is for the
// holder of the writer's lock, in a folder whose bucket is adopted.
//
// A snapshot goes up once the inputs before it have, so it belongs to every journal that is resumed from there.
// It is evicted once the inputs after it have been, so a replay from it needs the bucket no sooner than before.
type Upload struct {
	Store  *Store
	Inputs *history.Log
	// Send and Evict say what may be done.
	Send, Evict bool
	Logger      *slog.Logger
}

// Run goes on past damaged snapshots, and returns their errors along with any that has stopped it.
func (u Upload) Run(ctx context.Context) (damage []error, _ error) {
	list, err := u.Store.List(ctx)
	if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(list, func(e Entry) bool { return !e.Local || e.Uploaded && !u.Evict || !e.Uploaded && !u.Send })
	if len(list) == 0 {
		return nil, nil
	}
	local, err := u.Inputs.Source.List()
	if err != nil {
		return nil, err
	}
	start, err := u.Inputs.Source.Start()
	if err != nil {
		return nil, err
	}
	for _, e := range list {
		inputsSent, inputsEvicted, err := LocateInputs(u.Inputs, local, e.Input)
		inputsSent = inputsSent || e.IsAt(start)
		if evict := u.Evict && inputsEvicted; err == nil && (evict || inputsSent && !e.Uploaded) {
			err = u.move(ctx, e, evict)
		}
		switch {
		case segment.IsDamage(err):
			damage = append(damage, err)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return damage, fmt.Errorf("upload %s: %w", e.File(), err)
		}
	}
	return damage, nil
}

// LocateInputs says whether the bucket has an input, and whether only the bucket has the next. local is the
// log's segments that have a file.
func LocateInputs(inputs *history.Log, local []history.Segment, input uint64) (sent, nextEvicted bool, _ error) {
	catalog, err := inputs.Source.OpenCatalog()
	if err != nil {
		return false, false, err
	}
	defer catalog.Close()
	holder := func(seq uint64) (first uint64, ok bool) {
		e, i := catalog.Next(catalog.Search(seq))
		return e.First, i < catalog.Count() && e.First <= seq && seq < e.End.Next
	}
	_, sent = holder(input)
	if first, ok := holder(input + 1); ok {
		i := history.Locate(local, first)
		nextEvicted = i < 0 || local[i].First != first
	}
	return sent, nextEvicted, catalog.Err()
}

// move is the whole protocol for one snapshot. Its file is removed only after its object has been read back
// and compared in this same run, and the catalog that lists it is durable.
func (u Upload) move(ctx context.Context, e Entry, evict bool) error {
	s := u.Store
	client, err := s.client()
	if err != nil {
		return err
	}
	client = client.WithLogger(u.Logger)
	c, err := verified(ctx)(s.openFile(e.ID))
	if err != nil {
		return err
	}
	err = u.secure(ctx, client, e, c)
	if c.Close(); err != nil || !evict {
		return err
	}
	// The catalog's last writer may have died before this sync. The removal needs none: a file that comes
	// back is evicted again.
	if err := s.fs.SyncDir(s.path(remote.Dir)); err != nil {
		return err
	}
	if u.Inputs.Limit.WriterIsHere() {
		return vfs.RemoveSlowly(ctx, s.fs, s.path(e.File()))
	}
	return s.fs.Remove(s.path(e.File()))
}

// secure returns once the bucket has a snapshot's very bytes, and the catalog says so.
func (u Upload) secure(ctx context.Context, client *remote.Client, e Entry, c *snapshot.Compressed) error {
	s, key, size := u.Store, e.Key(u.Store.journal), c.Bytes().Size()
	if e.Uploaded {
		if same, err := holds(ctx, client, key, c); same && e.Size == size || err != nil {
			return err
		}
	}
	if !u.Send {
		return &segment.DamageError{File: key, Seq: e.Input, Reason: "the object is missing or has other bytes, so its file stays on this disk"}
	}
	if err := send(ctx, client, key, c); err != nil {
		return err
	}
	objects, _, err := s.readCatalog()
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(o Entry) bool { return o.ID == e.ID })
	return s.writeCatalog(merged(append(objects, Entry{ID: e.ID, Uploaded: true, Size: size})))
}

// send succeeds only once it has read the same bytes back.
func send(ctx context.Context, client *remote.Client, key string, c *snapshot.Compressed) error {
	if err := client.Write(ctx, key, c.Bytes(), c.Bytes().Size()); err != nil {
		return err
	}
	same, err := holds(ctx, client, key, c)
	if err == nil && !same {
		return client.Failure("read back "+key, errors.New("the upload was acknowledged, and the object is missing or has other bytes"))
	}
	return err
}

func holds(ctx context.Context, client *remote.Client, key string, c *snapshot.Compressed) (bool, error) {
	want, got := sha256.New(), sha256.New()
	if _, err := io.Copy(want, c.Bytes()); err != nil {
		return false, err
	}
	_, err := client.Read(ctx, key, c.Bytes().Size(), func(p []byte) { got.Write(p) })
	if errors.Is(err, remote.ErrNoObject) || segment.IsDamage(err) {
		return false, nil
	}
	return err == nil && slices.Equal(got.Sum(nil), want.Sum(nil)), err
}
