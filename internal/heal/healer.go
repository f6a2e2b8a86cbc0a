package heal

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/snapshot"
)

const (
	// pollEvery is how often the healer asks what readers have met, which takes no I/O.
	pollEvery = 200 * time.Millisecond
	// A survey finds lost files and damaged ends. It runs every surveyEvery, or less often if it
	// would otherwise take more than one part in surveyShare of the time.
	surveyEvery = 2 * time.Second
	surveyShare = 200
)

// Stats says how a node's history stands.
type Stats struct {
	// Missing counts the inputs and events that are in neither the folder nor its catalogs.
	Missing uint64
	// Damaged counts the segments that are known to be damaged, and have not been replaced.
	Damaged int
	// Fetched counts the missing segments that have been copied since the start, and Repaired the
	// damaged segments that have been replaced and the damaged snapshots that have been set aside.
	Fetched, Repaired uint64
	// LastFailure says why something is still missing or damaged. It is nil once nothing is.
	LastFailure error
}

// A Healer keeps the sealed segments of a node's folder complete and sound, with copies from its peers.
type Healer struct {
	own, forReaders *journal.Folder
	allPeers        func(context.Context) []*journal.Folder
	logger          *slog.Logger
	logs            []*logHealer

	whole      chan struct{}
	closeWhole func()
	// backfilling says that the folder has [history.FetchingFile].
	backfilling bool
	// ownFailure is why the folder itself could not be surveyed the last time.
	ownFailure error

	mu    sync.Mutex
	stats Stats
}

// New returns a healer of own, which is the folder of a running writer. It does no I/O.
//
// peers returns the folders of the nodes that can be reached, best first. They are used only until
// the context that it is given ends. It is called only when something has to be read from a peer,
// from any goroutine.
func New(own *journal.Folder, peers func(context.Context) []*journal.Folder, logger *slog.Logger) *Healer {
	h := &Healer{own: own, allPeers: peers, logger: logger, whole: make(chan struct{})}
	h.closeWhole = sync.OnceFunc(func() { close(h.whole) })
	h.forReaders = own.WithStandIns(h.peers)
	for i := range own.Logs() {
		h.logs = append(h.logs, newLogHealer(h, i))
	}
	return h
}

// Whole is closed once no older segment is missing. One that is in the bucket is not.
func (h *Healer) Whole() <-chan struct{} { return h.whole }

// Folder returns the node's folder for its readers. Records that are not here yet, or are damaged,
// are read from a peer. The status, verification and backups still see the files as they are.
func (h *Healer) Folder() *journal.Folder { return h.forReaders }

// Stats does no I/O.
func (h *Healer) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stats
}

func (h *Healer) updateStats(change func(*Stats)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.stats)
}

// peers leaves out any folder of another journal.
func (h *Healer) peers(ctx context.Context) []*journal.Folder {
	return slices.DeleteFunc(slices.Clone(h.allPeers(ctx)), func(f *journal.Folder) bool { return f.ID != h.own.ID })
}

// Run works until ctx ends, beside the folder's writer, archiver and uploader. It may be called once.
func (h *Healer) Run(ctx context.Context) {
	var scrubbing sync.WaitGroup
	defer scrubbing.Wait()
	scrubbing.Go(func() { h.scrub(ctx) })
	for _, l := range h.logs {
		_ = copies.RemoveFetchDrafts(l.own) // they only take room, and are written over if they are needed
	}

	for surveyAt := time.Now(); ctx.Err() == nil; {
		if began := time.Now(); !began.Before(surveyAt) {
			h.ownFailure = h.survey(ctx)
			surveyAt = time.Now().Add(max(surveyEvery, surveyShare*time.Since(began)))
		}
		busy, cured := false, false
		for _, l := range h.logs {
			progress := l.work(ctx)
			busy, cured = busy || progress != idle, cured || progress == finished
		}
		if ctx.Err() != nil {
			return
		}
		h.publishStats()
		if cured {
			surveyAt = time.Now() // a damaged segment may have hidden a gap after it
		}
		if !busy {
			_ = retry.Sleep(ctx, pollEvery) // the loop notices the end of ctx
		}
	}
}

// survey looks for what shows without reading the segments through.
func (h *Healer) survey(ctx context.Context) error {
	marker := filepath.Join(h.own.Dir, history.FetchingFile)
	f, err := h.own.FS.Open(marker)
	if h.backfilling = err == nil; h.backfilling {
		f.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	whole, copied := true, true
	for _, l := range h.logs {
		if err := l.survey(ctx); err != nil {
			return err
		}
		whole, copied = whole && l.whole, copied && l.uploads.done
	}
	if whole {
		h.publishStats()
		h.closeWhole()
	}
	if whole && copied && h.backfilling {
		// The removal needs no sync: a marker that comes back is removed again.
		if err := h.own.FS.Remove(marker); err != nil {
			return err
		}
		h.backfilling = false
		h.logger.Info("this node has fetched its older history", "segments", h.Stats().Fetched)
	}
	return h.setAsideBadSnapshots(ctx, h.own.RecentSnapshots())
}

func (h *Healer) publishStats() {
	var now Stats
	for _, l := range h.logs {
		l.addTroubles(&now)
	}
	if h.ownFailure != nil {
		now.LastFailure = h.ownFailure
	}
	h.updateStats(func(s *Stats) { s.Missing, s.Damaged, s.LastFailure = now.Missing, now.Damaged, now.LastFailure })
}

// setAsideBadSnapshots needs no peer, since a snapshot holds no history and the writer takes new ones.
func (h *Healer) setAsideBadSnapshots(ctx context.Context, snapshots snapshot.Folder) error {
	set, err := snapshots.Load(ctx)
	if err != nil {
		return err
	}
	set.Close()
	for _, bad := range set.Bad {
		if !isBad(bad.Err) {
			continue
		}
		switch aside, err := snapshots.SetAside(bad.Input); {
		case err == nil:
			h.updateStats(func(s *Stats) { s.Repaired++ })
			h.logger.Warn("set aside a damaged snapshot", "file", snapshot.Name(bad.Input), "error", bad.Err, "kept_in", aside)
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	return nil
}
