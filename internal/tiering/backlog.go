package tiering

import (
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/snapshot"
)

// ArchiveWorker is the archiver's name in a [commit.Pacer].
const ArchiveWorker = "archive"

// The default limit on a backlog is backlogSegments, and at least leastBacklog bytes. It is well over what one
// snapshot frees with the default settings, so an archiver that keeps up on average seldom slows an input.
const backlogSegments, leastBacklog = 8, 64 << 20

const remindOfSlowing = 10 * time.Minute

func (s Settings) maxBacklog() int64 {
	if s.MaxBacklog == 0 {
		return max(backlogSegments*s.SegmentSize, leastBacklog)
	}
	return s.MaxBacklog
}

// An archiveMeter tells a pacer how far the archiver is behind, and how fast it goes. A run works from the safe
// points that it began with, so the meter follows the snapshots and the cursors by itself.
type archiveMeter struct {
	// pacer is nil if the archiver is not to slow inputs.
	pacer       *commit.Pacer
	keep        int
	segmentSize int64

	mu sync.Mutex
	// kept has the newest snapshots of this process, oldest first, and found the safe points of the last run.
	kept  []snapshot.Point
	found snapshot.Point
	// failing lasts from a failed run until a segment is archived, so that work which comes to nothing is no progress.
	running, failing bool
	// damaged counts the segments that the last run had to leave.
	damaged int
	// archived counts the segments done, and archivedBytes is their size.
	archived, archivedBytes int64
	backlog                 int64
}

func (m *archiveMeter) change(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

// noteSnapshot takes a new snapshot, once the surplus ones are dropped.
func (m *archiveMeter) noteSnapshot(s Snapshot) {
	m.change(func() {
		m.kept = append(m.kept, snapshot.Point{Input: s.InputSeq, Event: s.EventSeq})
		m.kept = slices.Delete(m.kept, 0, max(len(m.kept)-m.keep, 0))
	})
}

// Planned implements [copies.Meter].
func (m *archiveMeter) Planned(targets []copies.Target, segments int) {
	m.change(func() {
		m.running, m.found = true, snapshot.Point{Input: targets[0].SafePoint, Event: targets[1].SafePoint}
	})
	m.setDue(segments)
}

// end follows a run. The next may begin at once, so the pace holds unless this one has failed.
func (m *archiveMeter) end(damaged int, err error) {
	m.change(func() { m.running, m.failing, m.damaged = false, err != nil, damaged })
	if err != nil {
		m.pacer.Release(ArchiveWorker)
	}
}

// Read implements [copies.Meter].
func (m *archiveMeter) Read(bytes int64) {
	const passes = 3 // each byte is hashed, compressed and compared
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.failing {
		m.pacer.DidBytes(ArchiveWorker, bytes/passes, m.backlog)
	}
}

// Archived implements [copies.Meter].
func (m *archiveMeter) Archived(bytes int64) {
	m.change(func() {
		m.failing, m.backlog = false, max(m.backlog-bytes, 0)
		m.archived, m.archivedBytes = m.archived+1, m.archivedBytes+bytes
	})
}

// measure counts the live segments that could be archived now. It does not touch the archives' disk, which may hang.
func (m *archiveMeter) measure(f *journal.Folder) {
	var oldest snapshot.Point
	var running bool
	m.change(func() {
		if running, oldest = m.running, m.found; len(m.kept) == m.keep && m.kept[0].Input > oldest.Input {
			oldest = m.kept[0]
		}
	})
	if running && m.pacer != nil {
		m.setDue(countDue(f, oldest))
	}
}

func (m *archiveMeter) setDue(due int) {
	m.change(func() {
		size := m.segmentSize
		if m.archived > 0 {
			size = m.archivedBytes / m.archived
		}
		m.backlog = int64(max(due-m.damaged, 0)) * size
	})
}

// countDue leaves out what it cannot read. The archiver reports that.
func countDue(f *journal.Folder, oldest snapshot.Point) int {
	cursors, err := f.Cursors.List()
	if err != nil {
		return 0
	}
	safe := FindSafePoints(oldest, cursors)
	return countLiveUpTo(f.Inputs, safe.Input.Seq) + countLiveUpTo(f.Events, safe.Events.Seq)
}

func countLiveUpTo(log history.Local, seq uint64) (count int) {
	live, _ := log.Segments.ListLive()
	for count+1 < len(live) && live[count+1].First-1 <= seq {
		count++
	}
	return count
}

// startMeter leaves an archiver that runs only on request without a say in the pace.
func (b *Background) startMeter() {
	b.pacer = commit.NewPacer(b.settings.maxBacklog())
	b.meter.keep, b.meter.segmentSize = b.settings.KeepSnapshots, b.settings.SegmentSize
	if !b.settings.NoArchive {
		b.meter.pacer = b.pacer
	}
	b.mover.archiver.Meter, b.mover.digester.hashedBytes = &b.meter, b.meter.Read
}

// Pacer returns what slows inputs for the archiver, and for whoever else must keep up. It may be nil.
func (b *Background) Pacer() *commit.Pacer { return b.pacer }

// watchBacklog is part of each poll. It says in the log that inputs are slowed, at most once in a while.
func (b *Background) watchBacklog() {
	b.meter.measure(b.folder)
	pace := b.pacer.Pace()
	if len(pace.Behind) > 0 && pace.Slowed > b.slowed && time.Since(b.saidSlowed) >= remindOfSlowing {
		b.saidSlowed = time.Now()
		b.mover.policy.Logger.Info("inputs are slowed, so that background work can keep up", "behind", pace.Behind[0].Of, "backlog_bytes", pace.Behind[0].Bytes)
	}
	b.slowed = pace.Slowed
}
