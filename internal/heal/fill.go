package heal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/vfs"
)

// minTurn is how long one piece of work goes on before the others have their turn.
const minTurn = 500 * time.Millisecond

var (
	errNoPeer   = errors.New("no peer can be reached")
	errMisfit   = errors.New("its copy does not have the checksums of the segments on either side")
	errLacks    = errors.New("it does not have that segment")
	errEvicted  = errors.New("it has that segment only in the bucket, and this node's catalog does not list it yet")
	errTurnOver = errors.New("the turn is over")
)

// turnEnd returns when a turn should end, so that the listings since began are a small part of it.
func turnEnd(began time.Time) time.Time { return time.Now().Add(max(minTurn, 10*time.Since(began))) }

// fill narrows a hole with the peers' segments, until it is closed or the turn is over.
func (l *logHealer) fill(ctx context.Context, h *hole) error {
	if h.unsealed {
		return fmt.Errorf("%w; it is replaced once it is sealed, or when the node restarts", h.damage)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failures []error
	for _, peer := range l.peers(ctx) {
		err := l.fillFrom(ctx, h, peer.Logs()[l.index].Log)
		if err == nil || errors.Is(err, errTurnOver) {
			return err
		}
		failures = append(failures, fmt.Errorf("%s: %w", peer.Dir, err))
	}
	if len(failures) == 0 {
		failures = []error{errNoPeer}
	}
	what := fmt.Sprintf("fetch seqs %d to %d of the %s log", h.start.Next, h.end.Next-1, l.own.Name)
	if h.damage != nil {
		what = "replace " + l.own.File(h.bad[0])
	}
	return fmt.Errorf("%s: %w", what, errors.Join(failures...))
}

// fillFrom works back from the hole's end, where each segment is proven by the one after it. If
// that comes to a stop, it works forward from the start, so that one lost segment hides no others.
func (l *logHealer) fillFrom(ctx context.Context, h *hole, peer *history.Log) error {
	began := time.Now()
	list, err := peer.Segments.List()
	if err == nil {
		list, err = peer.Segments.Widen(list, h.start.Next, math.MaxInt32)
	}
	if err != nil {
		return err
	}
	list = slices.DeleteFunc(list, func(s history.Segment) bool { return s.First < h.start.Next || s.First >= h.end.Next })
	until := turnEnd(began)

	for ; h.end.known && len(list) > 0; list = list[:len(list)-1] {
		var got span
		got, err = l.fetch(ctx, h, peer, list[len(list)-1], func(s span) bool { return meet(s.end, h.end.Position) })
		if err != nil {
			break
		}
		h.end.Position = got.header.Start()
		if h.closed() && h.start.known && h.start.CRC != h.end.CRC {
			l.suspect(h.start.Next - 1) // the segment before is of another history too
		}
		if !h.closed() && time.Now().After(until) {
			return errTurnOver
		}
	}
	if len(list) == 1 && err != nil {
		return err
	}
	for ; h.start.known && len(list) > 0 && list[0].First == h.start.Next; list = list[1:] {
		got, err := l.fetch(ctx, h, peer, list[0], func(s span) bool {
			return meet(s.header.Start(), h.start.Position) && (s.end.Next < h.end.Next || s.end.Next == h.end.Next && (!h.end.known || s.end.CRC == h.end.CRC))
		})
		if err != nil {
			return err
		}
		h.start.Position = got.end
		if !h.closed() && time.Now().After(until) {
			return errTurnOver
		}
	}
	switch {
	case h.closed():
		return nil
	case err != nil:
		return err
	case len(list) > 0 && !h.start.known && !h.end.known:
		return errMisfit
	}
	return errLacks
}

// fetch copies one of a peer's segments into a hole, in place of any bad files that it has here.
func (l *logHealer) fetch(ctx context.Context, h *hole, peer *history.Log, s history.Segment, fits func(span) bool) (span, error) {
	var bad []history.Copy
	if s.First == h.start.Next {
		bad = h.bad
	}
	// The bucket is read only to replace a damaged file. Otherwise the catalog is all that is lacking.
	if len(bad) == 0 {
		s.Copies = s.Files()
	}
	got, err := l.install(ctx, peer, s, bad, fits)
	switch {
	case err != nil:
		return got, err
	case len(bad) > 0:
		l.logger.Warn("replaced a damaged segment with a peer's copy, and set the damaged file aside",
			"file", l.own.File(bad[0]), "error", h.damage, "peer", peer.Source.String())
		l.updateStats(func(s *Stats) { s.Repaired++ })
		h.bad, h.damage = nil, nil
		return got, nil
	case !l.backfilling:
		l.logger.Warn("replaced a missing segment with a peer's copy", "file", l.own.FileName(s.First), "peer", peer.Source.String())
	}
	l.updateStats(func(s *Stats) { s.Fetched++ })
	return got, nil
}

// install tries each of the peer's copies of a segment, until one is sound and fits.
func (l *logHealer) install(ctx context.Context, peer *history.Log, s history.Segment, bad []history.Copy, fits func(span) bool) (got span, err error) {
	err = errEvicted
	for _, c := range s.Copies {
		if got, err = l.installCopy(ctx, peer, c, bad, fits); err == nil {
			break
		}
	}
	return got, err
}

// installCopy never leaves a segment without a file, unless the disk cannot read the one that it has.
func (l *logHealer) installCopy(ctx context.Context, peer *history.Log, c history.Copy, bad []history.Copy, fits func(span) bool) (span, error) {
	r, err := history.OpenNearest(ctx, peer, &history.Segment{First: c.First, Copies: []history.Copy{c}})
	if err != nil {
		return span{}, err
	}
	defer r.Close()
	if end, sealed, err := r.End(); err != nil {
		return span{}, err
	} else if sealed && !fits(span{r.Header, end}) {
		return span{}, errMisfit
	}
	// The bad files are held open, to tell them from any that the archiver gives their names meanwhile.
	fsys, held := l.own.Folder.FS, map[history.Copy]vfs.File{}
	for _, c := range bad {
		if held[c], err = l.own.Source.Open(c); err != nil {
			return span{}, err
		}
		defer held[c].Close()
	}

	got, err := copies.Fetch{From: peer, To: l.own, Accept: func(got copies.Fetched) error {
		switch {
		case !got.Sealed:
			return errLacks
		case !fits(span{got.Header, got.End}):
			return errMisfit
		case held[got.Copy] == nil:
			return nil
		}
		path := l.own.Folder.Path(got.Copy)
		err := vfs.CopyAsideIfExists(fsys, path)
		if isBad(err) {
			_, err = vfs.SetAside(fsys, path)
		}
		return err
	}}.Run(ctx, r)
	if err != nil {
		return span{}, err
	}
	for _, c := range bad {
		if c == got.Copy || held[c].CheckPath() != nil {
			continue
		}
		if _, err := vfs.SetAside(fsys, l.own.Folder.Path(c)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return span{}, err
		}
	}
	return span{got.Header, got.End}, l.dropIfPruned(got.Copy)
}
