package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
)

// A pruned journal has its start in the bucket too. The object goes up after the snapshot that it needs, then a
// manifest names it, and only then is anything deleted. So whoever resumes finds a whole history or the start.

// sweptExt follows a start's key in that of an object which says that all before it has been deleted.
const sweptExt = ".swept"

// A savedStart is what a manifest says of a pruned journal.
type savedStart struct {
	// Input and CRC name the start's object, and Floor is where the first segments begin.
	Input uint64   `json:"input"`
	CRC   uint32   `json:"crc"`
	Floor position `json:"floor"`
}

func saveStart(s pruned.Start) savedStart {
	floor := position{inputs: {s.InputFloor.First, s.InputFloor.CRC}, events: {s.EventFloor.First, s.EventFloor.CRC}}
	return savedStart{Input: s.Input, CRC: s.InputCRC, Floor: floor}
}

// floor returns where the manifest's history begins.
func (m *manifest) floor() position {
	if m.Start.Input == 0 {
		return origin
	}
	return m.Start.Floor
}

func (s shelf) startPrefix() string { return s.family.String() + "/start/" }

func (s shelf) startKey(at savedStart) string {
	return fmt.Sprintf("%s%s-%08x", s.startPrefix(), segment.FormatSeq(at.Input), at.CRC)
}

func (s shelf) readStart(ctx context.Context, key string) (pruned.File, error) {
	var object bytes.Buffer
	err := s.client.ReadStart(ctx, key, pruned.MaxSize, func(b []byte) { object.Write(b) })
	if errors.Is(err, remote.ErrNoObject) {
		return pruned.File{}, missing(key)
	} else if err != nil {
		return pruned.File{}, err
	}
	return pruned.Parse(key, object.Bytes(), s.family)
}

// startKeys lists the starts and their marks, oldest first.
func (s shelf) startKeys(ctx context.Context) (keys []string, _ error) {
	err := s.client.Keys(ctx, s.startPrefix(), func(key string, _ int64) { keys = append(keys, key) })
	slices.Sort(keys)
	return slices.Compact(keys), err
}

// FindStart returns the latest start that a journal has in a bucket, or the zero value. It needs no tail.
func FindStart(ctx context.Context, client *remote.Client, family segment.ID) (pruned.File, error) {
	s := shelf{client: client, family: family}
	keys, err := s.startKeys(ctx)
	if err != nil || len(keys) == 0 {
		return pruned.File{}, err
	}
	return s.readStart(ctx, strings.TrimSuffix(keys[len(keys)-1], sweptExt))
}

// addStart gives a manifest the folder's start, unless it has a later one. With check, it also looks whether the
// bucket still has the one that it names.
func (w *Writer) addStart(ctx context.Context, m *manifest, check bool) error {
	start, err := w.folder.Start()
	if err != nil || !start.Any() || start.Input < m.Start.Input || start.Input == m.Start.Input && !check {
		return err
	}
	file, err := w.folder.History().ReadStart()
	if err != nil {
		return err
	}
	if err := w.sendStart(ctx, file); err != nil {
		return err
	}
	m.Start = saveStart(file.Start)
	for log, floor := range m.Start.Floor {
		if m.TailFrom[log].Next <= floor.Next {
			m.TailFrom[log], m.Catalogs[log] = floor, nil
		}
	}
	return nil
}

func (w *Writer) sendStart(ctx context.Context, start pruned.File) error {
	shelf, key := w.fence.shelf, w.fence.startKey(saveStart(start.Start))
	if _, err := shelf.readStart(ctx, key); !segment.IsDamage(err) {
		return err
	}
	snapshot, err := w.folder.History().OpenStartSnapshot(ctx, start.Start)
	if err == nil {
		defer snapshot.Close()
		err = w.folder.Archived.Send(ctx, shelf.client, snapshot)
	}
	if segment.IsDamage(err) { // the inputs still have to get there
		w.settings.Logger.Error("the bucket does not get the snapshot at which history begins: run repair", "error", err)
	} else if err != nil {
		return err
	}
	object := start.Encode(shelf.family)
	if err := shelf.client.Write(ctx, key, bytes.NewReader(object), int64(len(object))); err != nil {
		return err
	}
	if _, err = shelf.readStart(ctx, key); segment.IsDamage(err) {
		return shelf.client.Failure("read back "+key, errNotKept)
	}
	return err
}

// fetchStart gives a copy the start that a manifest names.
func (c *Copy) fetchStart(ctx context.Context, m *manifest) error {
	if m.Start.Input == 0 {
		return nil
	}
	start, err := c.shelf.readStart(ctx, c.shelf.startKey(m.Start))
	if err != nil {
		return err
	}
	return c.Folder.WriteStart(start)
}

// keepsFrom reports whether the folder still has its records from a position on.
func (w *Writer) keepsFrom(from position) bool {
	start, err := w.folder.Start()
	return err == nil && (!start.Any() || from.reaches(saveStart(start).Floor))
}

// IsSwept reports whether a bucket is known to have nothing left from before a start.
func IsSwept(ctx context.Context, client *remote.Client, family segment.ID, start pruned.Start) (bool, error) {
	s := shelf{client: client, family: family}
	keys, err := s.startKeys(ctx)
	return slices.Contains(keys, s.startKey(saveStart(start))+sweptExt), err
}

// CheckDeletes makes sure that a bucket allows what a prune needs.
func CheckDeletes(ctx context.Context, client *remote.Client, family segment.ID) error {
	// A policy is applied before the key is looked up, so one that does not exist will do.
	err := client.Delete(ctx, family.String()+"/"+pruned.InputLog+"/probe")
	if errors.Is(err, errors.ErrUnsupported) {
		err = client.Failure("delete an object", err)
	}
	if err != nil {
		return fmt.Errorf("a prune has to delete objects, and nothing has been pruned: %w", err)
	}
	return nil
}

// CheckNotResumed gives [ErrBehind] if a folder's journal has gone on elsewhere, so that the objects are no longer its
// own. It only reads, and may run beside the folder's writer.
func CheckNotResumed(ctx context.Context, client *remote.Client, f *journal.Folder) error {
	s := shelf{client: client, family: f.ID}
	v, err := s.look(ctx)
	if err = ignoreDamage(err); err != nil || v.head == nil {
		return err
	}
	lineage, err := f.History().Lineage(ctx)
	if err != nil || lineage.Includes(v.head.Journal) {
		return err
	}
	return fmt.Errorf("%w: %s has gone on as journal %s, and only that can prune it", ErrBehind, s.url(), v.head.Journal)
}

// Sweep deletes the objects from before the start that the newest manifest names. It follows [Writer.Complete].
// Unless thorough, it takes the word of an earlier sweep.
func (w *Writer) Sweep(ctx context.Context, thorough bool) error {
	// An object that was being encrypted again would otherwise come back.
	return w.publishing.with(ctx, func() error { return w.sweep(ctx, thorough) })
}

func (w *Writer) sweep(ctx context.Context, thorough bool) error {
	var start savedStart
	if err := w.do(ctx, func() error { start = w.manifest.Start; return nil }); err != nil || start.Input == 0 {
		return err
	}
	shelf := w.fence.shelf
	own := shelf.startKey(start)
	starts, err := shelf.startKeys(ctx)
	if err != nil || slices.Contains(starts, own+sweptExt) && !thorough {
		return err
	}
	if err := w.collectKept(ctx); err != nil {
		return err
	}
	keys, err := prunedKeys(ctx, shelf.client, w.folder, start)
	if err != nil {
		return err
	}
	if err := w.delete(ctx, append(keys, slices.DeleteFunc(starts, func(key string) bool { return key >= own })...)); err != nil {
		return err
	}
	text := "The history before this start has been deleted.\n"
	return shelf.client.Write(ctx, own+sweptExt, strings.NewReader(text), int64(len(text)))
}

// collectKept deletes what has stayed while the bucket denied deletes. Those entries hold the pruned records too.
func (w *Writer) collectKept(ctx context.Context) error {
	slots, err := w.fence.list(ctx)
	if err != nil {
		return err
	}
	err = w.do(ctx, func() error {
		w.keepsAll = false
		for _, e := range slots.entries() {
			if e.number < w.manifest.FirstSlot {
				w.garbage = append(w.garbage, e.number)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return w.collect(ctx)
}

// prunedKeys goes by listings and not by the catalogs, so that it also finds what was uploaded twice.
func prunedKeys(ctx context.Context, client *remote.Client, f *journal.Folder, start savedStart) ([]string, error) {
	keys, err := f.Archived.KeysBefore(ctx, client, start.Input)
	if err != nil {
		return nil, err
	}
	for log, l := range f.Logs() {
		objects, err := client.Objects(ctx, l.Identity)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			if o.First < start.Floor[log].Next {
				keys = append(keys, o.Key())
			}
		}
	}
	return keys, nil
}
