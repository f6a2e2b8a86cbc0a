package tiering

import (
	"cmp"
	"context"
	"errors"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// checkKeys refuses a wrong key, and a missing one if the journal has a bucket to write to. It changes nothing.
func (u *uplink) checkKeys() (encrypted bool, _ error) {
	f := u.folder
	to, err := f.SettledRecipients(crypt.Recipients{})
	if err != nil || !to.IsSet() || f.Keys != nil {
		return to.IsSet(), err
	}
	saved, _ := f.Link.ReadLocation() // Attach reports it
	if f.Connect != nil && !u.bucket.Detach && (u.bucket.URL != "" || saved.Own()) {
		return true, crypt.NoKey("the journal in " + f.Dir)
	}
	return true, nil
}

func (u *uplink) rememberRecipients() error {
	return replica.SettleRecipients(u.folder, crypt.Recipients{}, u.logger)
}

// Encrypt does for a folder that is not being recovered what a start does about its keys. It follows Attach.
func (u *uplink) Encrypt(ctx context.Context) error {
	if encrypted, err := u.checkKeys(); !encrypted || err != nil {
		return err
	}
	// A folder that has lost its recipients must not remember a wrong key in their place.
	if own, _ := u.folder.Recipients(); !own.IsSet() && u.writer != nil {
		if err := u.writer.Claim(retry.WithPatience(ctx, 0)); errors.Is(err, crypt.ErrKey) {
			return err
		}
	}
	if err := u.keepOutRelease1(ctx); err != nil {
		return err
	}
	return u.rememberRecipients()
}

// keepOutRelease1 ends the input log with a segment that release 1 refuses, since that would upload in the clear,
// or take a pruned history for damage.
func (u *uplink) keepOutRelease1(ctx context.Context) error {
	tail, err := u.folder.Inputs.Tail(ctx)
	if err != nil || tail.Lost != nil || tail.Last.Header.Branch != 0 {
		return err
	}
	size, _ := wal.SegmentSize(0) // the default is valid
	w, err := u.folder.Inputs.Folder.OpenWriter(tail, wal.WriterOptions{SegmentSize: size, Logger: u.logger})
	if err != nil {
		return err
	}
	return cmp.Or(w.SetBranch(segment.Trunk), w.Close())
}

// Rekey encrypts all that the bucket holds to the journal's recipients, for a journal that is not running.
// It follows Complete.
func (u *uplink) Rekey(ctx context.Context) error {
	if u.writer == nil {
		return nil
	}
	_, err := u.writer.Rekey(ctx, func(do func() error) error { return do() })
	return err
}

// rekey lets uploads go on between one object and the next.
func (s *shipper) rekey(ctx context.Context) result {
	if err := s.ready(ctx); err != nil {
		return result{err: err}
	}
	worked, err := s.writer.Rekey(retry.WithPatience(ctx, uploadPatience), func(do func() error) error {
		if err := s.background.catalogs.lock(ctx); err != nil {
			return err
		}
		defer s.background.catalogs.unlock()
		return do()
	})
	s.stopIfFatal(err)
	// Another try would read every object again, and find the same.
	lasting := segment.IsDamage(err) || errors.Is(err, remote.ErrClearStays)
	return result{err: err, idle: !worked && err == nil, lasting: lasting}
}

// followRecipients makes a member that does not lead remember what the leader does, with or without a key.
func (b *Background) followRecipients(ctx context.Context, leader *journal.Folder) error {
	theirs, err := leader.Recipients()
	if err != nil || !theirs.IsSet() {
		return err
	}
	if own, err := b.folder.Recipients(); err == nil && own.Equal(theirs.Newer(own)) {
		return nil
	}
	// A member that has just begun to lead writes the same file.
	if err := b.leading.lock(ctx); err != nil {
		return err
	}
	defer b.leading.unlock()
	return b.folder.LearnRecipients(theirs)
}
