package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// This note says how many of the bucket's objects are not encrypted to the folder's recipients. Without it
// a writer looks at each again, so it is never synced, and one that is damaged counts as none.
const (
	rekeyFile  = journal.RekeyNote
	rekeyMagic = "DAYBKRKY"
	rekeySize  = 28
)

// SettleRecipients makes a locked folder remember the recipients that it has with its keys, and logs a
// change. other is as in [journal.Site.SettledRecipients].
func SettleRecipients(f *journal.Folder, other crypt.Recipients, logger *slog.Logger) error {
	now, err := f.SettledRecipients(other)
	if err != nil {
		return err
	}
	before, err := f.SetRecipients(now)
	if err != nil || crypt.Fingerprint(before.Keys) == crypt.Fingerprint(now.Keys) {
		return err
	}
	logger.Info("the bucket and backups are encrypted to these recipients from now on", "recipients", now.String())
	if gone := slices.DeleteFunc(before.Keys, func(key string) bool { return slices.Contains(now.Keys, key) }); len(gone) > 0 {
		logger.Warn("these keys are no longer recipients, and will not open the bucket or later backups", "keys", crypt.Recipients{Keys: gone}.String())
	}
	return nil
}

// recipients returns what a manifest remembers. A nil one remembers none.
func (m *manifest) recipients() (crypt.Recipients, error) {
	if m == nil || m.Recipients == nil {
		return crypt.Recipients{}, nil
	}
	return crypt.ParseRecipients(m.Recipients)
}

// checkKeys keeps a writer that could send nothing from claiming the tail that it has seen.
func (w *Writer) checkKeys() error {
	theirs, err := w.seen.manifest.recipients()
	if err != nil {
		return err
	}
	to, err := w.folder.SettledRecipients(theirs)
	if err == nil && to.IsSet() && w.folder.Keys == nil {
		return crypt.NoKey("the journal in " + w.folder.Dir)
	}
	return err
}

// takeRecipients makes the folder remember what the bucket does, so that a folder which has lost them or
// was away when they changed drops none. It comes before the writer's first object.
func (w *Writer) takeRecipients(m *manifest) error {
	theirs, err := m.recipients()
	if err != nil {
		return err
	}
	if err := SettleRecipients(w.folder, theirs, w.settings.Logger); err != nil {
		return err
	}
	if m != nil && m.Rekeyed && m.hasRecipientsOf(w.folder) {
		writeRekeyNote(w.folder, w.settings.Location, theirs, 0)
	}
	return nil
}

func (m *manifest) hasRecipientsOf(f *journal.Folder) bool {
	own, err := f.Recipients()
	return err == nil && bytes.Equal(own.Encode(), m.Recipients)
}

// addRecipients says in a manifest who can read the bucket.
func (w *Writer) addRecipients(m *manifest) error {
	own, err := w.folder.Recipients()
	left, known := ObjectsToRekey(w.folder, w.settings.Location, own)
	m.Recipients, m.Rekeyed = own.Encode(), known && left == 0
	return err
}

// writeRecipients gives a copy what the manifest remembers.
func (c *Copy) writeRecipients(m *manifest) error {
	theirs, err := m.recipients()
	if err != nil || !theirs.IsSet() {
		return err
	}
	if _, err = c.Folder.SetRecipients(theirs); err == nil && m.Rekeyed {
		writeRekeyNote(c.Folder, c.shelf.client.Location(), theirs, 0)
	}
	return err
}

// Rekey encrypts to the journal's recipients each object that is clear or is for others, and then says so in
// the manifest. It can be interrupted anywhere, and goes on past damage. It does each object inside guard,
// which keeps out the uploader. worked is false if there was nothing to look for.
func (w *Writer) Rekey(ctx context.Context, guard func(do func() error) error) (worked bool, _ error) {
	if w.folder.Keys == nil {
		return false, nil
	}
	if _, err := w.Ship(ctx); err != nil {
		return false, err
	}
	own, err := w.folder.Recipients()
	if left, known := ObjectsToRekey(w.folder, w.settings.Location, own); err != nil || known && left == 0 {
		return false, err
	}
	stale, err := w.staleObjects(ctx)
	if err != nil {
		return true, err
	}
	if len(stale) > 0 {
		w.settings.Logger.Info("encrypting what the bucket holds to the present recipients: keep any old key until that is done", "objects", len(stale))
	}
	var damage []error
	left, undeleted := len(stale), 0
	for _, o := range stale {
		writeRekeyNote(w.folder, w.settings.Location, own, left)
		err := guard(func() error { return w.publishing.with(ctx, func() error { return w.fence.client.Rekey(ctx, o) }) })
		switch {
		case err == nil:
			left--
		case errors.Is(err, remote.ErrClearStays):
			undeleted++
		case segment.IsDamage(err):
			damage = append(damage, err)
		default:
			return true, fmt.Errorf("encrypt %s again: %w", o.Key, err)
		}
	}
	writeRekeyNote(w.folder, w.settings.Location, own, left)
	if undeleted > 0 {
		damage = append(damage, fmt.Errorf("%w: %s allows no deletes, so %d objects are there both clear and encrypted: delete each that has a twin ending in %s",
			remote.ErrClearStays, w.fence.url(), undeleted, crypt.Ext))
	}
	if left > 0 {
		return true, errors.Join(damage...)
	}
	if len(stale) > 0 {
		w.settings.Logger.Info("all of the journal in the bucket is encrypted to the present recipients, and needs no other key", "recipients", own.String())
	}
	_, err = w.Complete(ctx)
	return true, err
}

// staleObjects leaves out the claims and the pins, which say nothing, and the slots of this writer and any later one.
func (w *Writer) staleObjects(ctx context.Context) (stale []remote.Stored, _ error) {
	var claim uint64
	if err := w.do(ctx, func() error { claim = w.claim; return nil }); err != nil {
		return nil, err
	}
	all, err := w.fence.client.StoredObjects(ctx, w.folder.ID)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(o remote.Stored) bool {
		n, isSlot := segment.ParseSeq(o.Key, w.fence.tailPrefix(), "")
		return isSlot && (o.Size == claimSize || n > claim) || strings.HasPrefix(o.Key, pinPrefix(w.folder.ID))
	})
	for some := range slices.Chunk(all, 8*parallel) {
		is := make([]bool, len(some))
		if err := each(len(some), func(i int) (err error) { is[i], err = w.fence.client.IsStale(ctx, some[i]); return err }); err != nil {
			return nil, err
		}
		for i, o := range some {
			if is[i] {
				stale = append(stale, o)
			}
		}
	}
	return stale, nil
}

func rekeyNote(at remote.Location, to crypt.Recipients, left int) []byte {
	fields := le.AppendUint32(le.AppendUint32(nil, locationSum(at)), segment.Checksum(0, to.Encode()))
	return preamble(rekeyMagic, le.AppendUint32(fields, uint32(left)))
}

func writeRekeyNote(f *journal.Folder, at remote.Location, to crypt.Recipients, left int) {
	overwrite(f.FS, filepath.Join(f.Dir, rekeyFile), rekeyNote(at, to, left))
}

// overwrite writes a note in place. After a failure, a status says that there is more to do than there is.
func overwrite(fsys vfs.FS, path string, note []byte) {
	file, err := fsys.OpenWrite(path)
	if err != nil {
		file, err = fsys.Create(path)
	}
	if err == nil {
		defer file.Close()
		file.WriteAt(note, 0) //nolint:errcheck // see above
	}
}

// ObjectsToRekey returns how many objects at a location are not encrypted to just some recipients, if a
// writer has noted that in the folder.
func ObjectsToRekey(f *journal.Folder, at remote.Location, to crypt.Recipients) (left int, known bool) {
	if !to.IsSet() {
		return 0, false
	}
	file, err := f.FS.Open(filepath.Join(f.Dir, rekeyFile))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	b := make([]byte, rekeySize)
	n, _ := file.ReadAt(b, 0)
	if left = int(le.Uint32(b[20:])); !bytes.Equal(b[:n], rekeyNote(at, to, left)) {
		return 0, false
	}
	return left, true
}

// CopyRekeyNote is [CopyShipped] for what [ObjectsToRekey] reads.
func CopyRekeyNote(from *journal.Folder, fromAt remote.Location, to *journal.Folder, toAt remote.Location) {
	own, _ := to.Recipients() // there is no note of none
	left, known := ObjectsToRekey(from, fromAt, own)
	if have, ok := ObjectsToRekey(to, toAt, own); known && (!ok || have != left) {
		writeRekeyNote(to, toAt, own, left)
	}
}
