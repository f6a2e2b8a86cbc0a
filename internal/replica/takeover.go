package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// errNoFence refuses what only a sure fence can promise.
const errNoFence journal.OptionError = "answering from the bucket needs conditional writes (If-None-Match), and this bucket lacks or ignores them"

// Check gives [ErrBehind] if the bucket has history that the folder has not. It changes nothing in
// the bucket, and comes before the folder's recovery.
//
// A writer that answers from the bucket sends each group before it writes it, so a crash can leave
// the folder one entry behind. Check then appends that entry's inputs, for recovery to apply.
func (w *Writer) Check(ctx context.Context, opts wal.WriterOptions) error {
	return w.do(ctx, func() error {
		if w.settings.Ack && !w.fence.client.HasWriteNew() {
			return errNoFence
		}
		if err := w.survey(ctx); err != nil {
			return err
		}
		if err := w.checkKeys(); err != nil {
			return err
		}
		if err := w.catchUp(ctx, w.seen.head, opts); err != nil {
			return err
		}
		return w.judge(ctx, w.seen.head)
	})
}

// survey finds the newest entry. One that is damaged was never read back, or has decayed. The
// folder can send its records again, so the entry before it takes its place.
func (w *Writer) survey(ctx context.Context) error {
	v, err := w.fence.look(ctx)
	for entries := v.slots.entries(); segment.IsDamage(err); {
		w.settings.Logger.Warn("the end of the bucket's tail is damaged, so it is sent again", "error", err)
		if v.head != nil { // only its manifest is damaged
			err = nil
		} else if entries = entries[:len(entries)-1]; len(entries) == 0 {
			err = nil
		} else if v.head, err = w.fence.readEntry(ctx, entries[len(entries)-1]); err == nil {
			v.manifest, err = w.fence.readManifest(ctx, v.head.Manifest)
		}
	}
	if err == nil {
		w.seen = &v
	}
	return err
}

func (w *Writer) catchUp(ctx context.Context, head *entry, opts wal.WriterOptions) error {
	if head == nil || !head.Early || head.Journal != w.folder.Name() {
		return nil
	}
	tail, err := w.folder.Inputs.Tail(ctx)
	if err != nil || tail.Lost != nil {
		return err
	}
	lacking, fits := head.since(inputs, place{tail.Next, tail.Last.End.CRC})
	if !fits || len(lacking) == 0 {
		return nil
	}
	log, err := w.folder.Inputs.Folder.OpenWriter(tail, opts)
	if err != nil {
		return err
	}
	w.settings.Logger.Info("taking from the bucket the inputs that a crash kept from the disk", "from_seq", tail.Next, "to_seq", head.To[inputs].Next-1)
	return cmp.Or(log.Append(lacking), log.Close())
}

// judge lets a folder write only if it goes on from the bucket's newest entry, and from the journal
// that wrote it.
func (w *Writer) judge(ctx context.Context, head *entry) error {
	if head == nil {
		return w.judgeByArchives(ctx)
	}
	end := head.To[inputs]
	crc, err := w.folder.Inputs.ChecksumBefore(ctx, end.Next)
	if err != nil && !errors.Is(err, history.ErrShort) {
		return err
	}
	if err != nil && head.Early && head.Journal == w.folder.Name() {
		if before, err := w.folder.Inputs.ChecksumBefore(ctx, head.From[inputs].Next); err == nil && before == head.From[inputs].CRC {
			return fmt.Errorf("%w by one commit, as after a crash: start a writer on %s again, which takes it from %s", ErrBehind, w.folder.Dir, w.fence.url())
		}
	}
	reason := fmt.Sprintf("has inputs up to seq %d, and %s ends sooner", end.Next-1, w.folder.Dir)
	if err == nil {
		lineage, err := w.folder.History().Lineage(ctx)
		switch {
		case err != nil:
			return err
		case crc != end.CRC:
			reason = fmt.Sprintf("has other inputs up to seq %d than %s has", end.Next-1, w.folder.Dir)
		case !lineage.Includes(head.Journal):
			reason = fmt.Sprintf("has gone on as journal %s, and %s holds journal %s", head.Journal, w.folder.Dir, lineage.Journal)
		default:
			return nil
		}
	}
	return fmt.Errorf("%w: %s %s. Resume into an empty folder to go on from the bucket, or detach this copy to keep it", ErrBehind, w.fence.url(), reason)
}

// judgeByArchives is for a location that has no tail of this journal. That may be a new one, one that
// release 1 has written to, or a mistyped one.
func (w *Writer) judgeByArchives(ctx context.Context) error {
	saved, err := w.folder.Link.ReadLocation()
	if err == nil && saved.Adopted && saved.Location != w.settings.Location {
		err = copies.CheckSameBucket(ctx, w.fence.client, w.folder.Logs())
	}
	if err = ignoreDamage(err); err != nil {
		return err
	}
	_, end, err := copies.BucketEnds(ctx, w.fence.client, journal.InBucket(w.fence.client, w.folder.ID, pruned.File{}).Inputs)
	if err != nil || end == 0 {
		return ignoreDamage(err)
	}
	if _, err := w.folder.Inputs.Offline().ChecksumBefore(ctx, end); !errors.Is(err, history.ErrShort) {
		return nil //nolint:nilerr // the folder reaches that far, whatever else is wrong there
	}
	return fmt.Errorf("%w: %s has archives of inputs up to seq %d, and %s ends sooner. Restore from the bucket to go on from there, or detach this copy to keep it",
		ErrBehind, w.fence.url(), end-1, w.folder.Dir)
}

// Claim makes this the journal's one writer in the bucket. If another call's attempt fails while it
// waits for its turn, it gives that error, so that a silent bucket is not waited for several times over.
func (w *Writer) Claim(ctx context.Context) error {
	if w.claimed.Load() {
		return nil
	}
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
		return w.inTurn(func() error { return w.establish(ctx) })
	case err := <-w.claimFailures:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *Writer) establish(ctx context.Context) error {
	if w.claimed.Load() {
		return nil
	}
	err := w.claimAndRegister(ctx)
	if w.claimed.Store(err == nil); errors.Is(err, remote.ErrBucket) {
		select {
		case w.claimFailures <- err:
		default:
		}
	}
	return err
}

func (w *Writer) tryClaim(ctx context.Context) error {
	if w.seen == nil {
		if err := w.survey(ctx); err != nil {
			return err
		}
	}
	judged := false
	slots, err := w.fence.claim(ctx, w.seen.slots, 1, func(now listing) error {
		if now.entries().last() != w.seen.slots.entries().last() {
			if err := w.survey(ctx); err != nil {
				return err
			}
			judged = false
		}
		if judged {
			return nil
		}
		judged = true
		if err := w.checkKeys(); err != nil {
			return err
		}
		return w.judge(ctx, w.seen.head)
	})
	v := w.seen
	w.seen = nil
	switch {
	case err != nil:
		return err
	case w.fence.blind.Load() && w.settings.Ack:
		return errNoFence
	case w.fence.blind.Load():
		w.settings.Logger.Warn("the bucket lacks or ignores conditional writes, so two writers that write at the same instant may both go on", "bucket", w.fence.url())
	}
	v.slots = slots
	return w.takeOver(ctx, v)
}

// claimAndRegister also makes sure that a journal which has just been created is alone at its location.
// It enters the index and then reads it, so of two that are created at once, at least one sees the other.
func (w *Writer) claimAndRegister(ctx context.Context) error {
	if w.settings.Alone {
		if err := w.checkAlone(ctx); err != nil {
			return err
		}
	}
	if w.claim == 0 {
		if err := w.tryClaim(ctx); err != nil {
			return err
		}
	}
	if w.settings.Alone {
		if err := w.shipNext(ctx); err != nil {
			return err
		}
		if err := w.checkAlone(ctx); err != nil {
			return err
		}
	}
	return w.settings.Claimed(ctx)
}

func (w *Writer) checkAlone(ctx context.Context) error {
	err := CheckVacant(ctx, w.fence.client, w.folder.ID)
	if !errors.Is(err, ErrHasJournal) {
		return err
	}
	if w.listed { // an empty object takes the journal out of the index, without the right to delete
		err = errors.Join(err, w.fence.client.InClear().Write(ctx, indexPrefix+w.folder.ID.String(), strings.NewReader(""), 0))
	}
	return fmt.Errorf("%s was created before that could be known, but %w", w.folder.Dir, err)
}

func ignoreDamage(err error) error {
	if segment.IsDamage(err) {
		return nil
	}
	return err
}

// takeOver goes on from a tail that has just been claimed.
func (w *Writer) takeOver(ctx context.Context, v *view) error {
	if err := w.takeRecipients(v.manifest); err != nil {
		return err
	}
	claim, entries := v.slots.last(), v.slots.entries()
	w.next, w.keepsAll, w.live, w.garbage = claim+1, !w.fence.client.HasDelete(), nil, nil
	for _, s := range entries {
		w.live = append(w.live, liveEntry{slot: s})
	}
	info, err := w.folder.History().Info(ctx)
	switch w.id = info.Journal; {
	case err != nil:
	case v.manifest == nil:
		err = w.beginTail(ctx, claim)
	default:
		w.head, w.manifest = v.head.header, v.manifest
		w.discard(0, w.liveBefore(w.manifest.FirstSlot))
		// A new manifest also makes an entry due, which a tail that ends in a damaged one needs.
		if w.head.Journal != w.id || w.head.Slot != entries.last() || !w.manifest.hasRecipientsOf(w.folder) {
			err = w.offerIdentity(ctx, claim, *w.manifest)
		}
	}
	if err == nil {
		w.claim = claim
		w.note()
	}
	return err
}

// beginTail makes the next entry the first of a new tail, which owes nothing to the entries before it.
func (w *Writer) beginTail(ctx context.Context, claim uint64) error {
	from, err := w.liveStart(ctx)
	if err != nil {
		return err
	}
	m := manifest{Began: time.Now().UTC(), TailFrom: from, FirstSlot: w.next}
	if w.manifest != nil {
		m.Began = w.manifest.Began
	}
	if err := w.addStart(ctx, &m, true); err != nil {
		return err
	}
	if err := w.offerIdentity(ctx, claim, m); err != nil {
		return err
	}
	w.head, w.manifest, w.listed = header{To: from}, &m, false
	w.discard(0, len(w.live))
	w.forgetNote()
	return nil
}

// offerIdentity offers a manifest that is m with the folder's own lineage and recipients.
func (w *Writer) offerIdentity(ctx context.Context, claim uint64, m manifest) error {
	h := w.folder.History()
	info, err := h.InfoAtCreation(ctx)
	if err != nil {
		return err
	}
	forks, err := h.Forks(ctx)
	if err != nil {
		return err
	}
	m.Machine, m.Created, m.Ancestors = info.Machine, info.Created, info.After(forks).Ancestors
	if len(forks) > 0 {
		m.Lineage = forks.Encode(w.folder.ID)
	}
	if err := w.addRecipients(&m); err != nil {
		return err
	}
	w.offer, err = w.writeManifest(ctx, claim, &m, position{})
	return err
}

// liveStart returns where the live segments at the end of each log begin. A new tail starts there,
// and the uploader sends what is before.
func (w *Writer) liveStart(ctx context.Context) (position, error) {
	start := origin
	for log, l := range w.folder.Logs() {
		list, err := l.Source.List()
		if err != nil {
			return start, err
		}
		for i, s := range slices.Backward(list) {
			if s.Copies[0].Place() != history.Live || w.settings.Member && i+1 < len(list) && !leadsTo(ctx, l, s, list[i+1].First) {
				break
			}
			start[log].Next = s.First
		}
		if start[log].CRC, err = l.ChecksumBefore(ctx, start[log].Next); err != nil {
			return start, err
		}
	}
	return start, nil
}

// leadsTo reports whether a segment is known to end at the seq next.
func leadsTo(ctx context.Context, l history.Local, s history.Segment, next uint64) bool {
	r, err := history.OpenNearest(ctx, l.Log, &s)
	if err != nil {
		return false
	}
	defer r.Close()
	end, sealed, err := r.End()
	return err == nil && sealed && end.Next == next
}
