package daybook

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/store"
)

// A Status says how much of each log lives where, and who holds each safe point.
type Status struct {
	// Journal is the journal's id, and Machine the name of its [Definition].
	Journal string `json:"journal"`
	Machine string `json:"machine"`
	// Parent and Fork are as in [Info].
	Parent string  `json:"parent,omitempty"`
	Fork   *uint64 `json:"fork,omitempty"`

	Input  LogStatus `json:"input"`
	Events LogStatus `json:"events"`
	// Snapshots lists the sound ones, oldest first.
	Snapshots []Snapshot        `json:"snapshots"`
	Cursors   map[string]uint64 `json:"cursors"`
	FreeBytes int64             `json:"free_bytes"`
	// Bucket is nil if the journal has none.
	Bucket *BucketStatus `json:"bucket,omitempty"`

	// Problems is the damage to the logs that shows without reading them through, and any
	// that this Reader has met and that is still there. If the archive folder cannot be
	// read, that is one, and its segments are not counted.
	// Warnings is the bad snapshots and cursors, which lose no history.
	Problems []Problem `json:"problems,omitempty"`
	Warnings []Problem `json:"warnings,omitempty"`
	// Failures is known only to the writer's own [Journal.Reader].
	Failures []Failure `json:"failures,omitempty"`
}

// A BucketStatus says how far the bucket is behind, by the local catalog.
type BucketStatus struct {
	Location
	// InputSeq and EventSeq are how far the bucket has each log, without a gap.
	InputSeq uint64 `json:"input_seq"`
	EventSeq uint64 `json:"event_seq"`
	// InputsBehind counts the inputs after InputSeq, which a lost disk would take with it.
	InputsBehind uint64 `json:"inputs_behind"`
	// Pending sums up the archives that wait to be uploaded.
	Pending Totals `json:"pending"`
}

// A LogStatus is the part of a [Status] about one log.
type LogStatus struct {
	LastSeq uint64 `json:"last_seq"`
	// SafePoint is the seq up to which the log may be archived. HeldBy is what keeps
	// it from being higher: "snapshot", or "cursor:" and a name.
	SafePoint uint64 `json:"safe_point"`
	HeldBy    string `json:"held_by"`
	// Archivable counts the live segments that the next archiver run would take.
	Archivable int `json:"archivable"`

	// A segment counts in the nearest place that has it.
	Live     Totals `json:"live"`
	Archived Totals `json:"archive"`
	Remote   Totals `json:"remote"`
	// Segments is set only with [StatusOptions.Segments], oldest first.
	Segments []Segment `json:"segments,omitzero"`
}

// Totals sums up the segments in one place.
type Totals struct {
	Segments int `json:"segments"`
	// Bytes is their size as segments, and StoredBytes the size of their files.
	Bytes       int64 `json:"bytes"`
	StoredBytes int64 `json:"stored_bytes"`
}

// StatusOptions are the settings of [Reader.Status].
type StatusOptions struct {
	// Segments lists every segment. A year of history can have a million, which
	// [Reader.InputSegments] and [Reader.EventSegments] give one at a time.
	Segments bool
}

// Status describes the journal. It reads the snapshots and each log's last segment,
// and only the ends of the other files. It sends no request to the bucket.
//
// A Reader remembers what it found, so asking it again is cheap. In a large journal it
// may then take some minutes to notice damage, which [Reader.Verify] finds at once.
func (r *Reader) Status(ctx context.Context, opts StatusOptions) (Status, error) {
	if err := r.checkJournal(); err != nil {
		return Status{}, err
	}
	f := r.folder
	s := Status{Journal: f.id.String(), Snapshots: []Snapshot{}, Cursors: map[string]uint64{}}
	if r.keeper != nil {
		s.Failures = r.keeper.failures()
	}

	markers, err := f.sampleMarkersWith(ctx, r.recent.snapshots.Load)
	if err != nil {
		return Status{}, err
	}
	defer markers.close()
	for _, file := range markers.snapshots.Sound {
		s.Snapshots = append(s.Snapshots, describeSnapshot(file))
	}
	for _, c := range markers.cursors {
		s.Cursors[c.Name] = c.Seq
	}
	s.Warnings = append(markers.badSnapshots(), markers.badCursors()...)
	input, events := safePoints(markers.oldest(), markers.cursors)
	bucket, err := s.surveyLogs(ctx, f.inputs, f.events, &r.recent, input, events, opts)
	var archiveFault error
	if err != nil && ctx.Err() == nil {
		// Free disk, cursors and failures matter most when the archives' disk is away.
		var liveInputs *store.Log
		if liveInputs, archiveFault = f.inputs.ArchiveFault(); archiveFault != nil {
			liveEvents, _ := f.events.ArchiveFault()
			bucket, err = s.surveyLogs(ctx, liveInputs, liveEvents, new(statusMemory), input, events, opts)
			s.Problems = []Problem{{File: store.ArchiveDir, Error: archiveFault.Error()}} // and not the gaps that it leaves
		}
	}
	if err != nil {
		return Status{}, err
	}
	if archiveFault == nil {
		for _, damage := range slices.Concat(f.events.KnownDamage(ctx), f.inputs.KnownDamage(ctx)) {
			s.Problems = appendNew(s.Problems, problemOf(damage.File, damage))
		}
	}
	memo, err := f.link.Recall()
	if err != nil && !store.IsDamage(err) { // the survey has that
		return Status{}, err
	}
	if bucket.Location = Location(memo.Location); memo.URL == "" && r.keeper != nil {
		bucket.Location = r.keeper.opts.Remote.Location
	}
	if bucket.URL != "" {
		s.Bucket, bucket.InputsBehind = &bucket, s.Input.LastSeq-min(bucket.InputSeq, s.Input.LastSeq)
	}

	info, err := r.recent.infoOf(ctx, f)
	if s.Machine, s.Parent = info.Machine, info.Parent; s.Parent != "" {
		s.Fork = &info.Fork
	}
	switch {
	case store.IsDamage(err):
		s.Problems = appendNew(s.Problems, problemOf("", err))
	case err != nil && archiveFault == nil:
		return Status{}, err
	}
	s.FreeBytes, err = f.fs.Free(f.dir)
	return s, err
}

func (s *Status) surveyLogs(ctx context.Context, inputs, events *store.Log, m *statusMemory, safeInput, safeEvent safePoint, opts StatusOptions) (b BucketStatus, err error) {
	if s.Events, b.EventSeq, err = s.survey(ctx, events, &m.events, safeEvent, &b.Pending, opts); err == nil {
		s.Input, b.InputSeq, err = s.survey(ctx, inputs, &m.inputs, safeInput, &b.Pending, opts)
	}
	return b, err
}

// survey also returns the seq up to which the bucket has the log, and adds to pending.
func (s *Status) survey(ctx context.Context, log *store.Log, surveyor *store.Surveyor, safe safePoint, pending *Totals, opts StatusOptions) (l LogStatus, uploaded uint64, _ error) {
	if err := log.CheckCatalog(false); store.IsDamage(err) {
		s.Problems = appendNew(s.Problems, problemOf("", err))
	} else if err != nil {
		return l, 0, err
	}
	l = LogStatus{SafePoint: safe.seq, HeldBy: safe.heldBy}
	if opts.Segments {
		l.Segments = []Segment{}
	}
	// due says that the segment before is archivable, now that it has a successor.
	due, unsent := false, log.Origin
	err := surveyor.Survey(ctx, log, !opts.Segments, func(info store.Info) {
		if info.Damage != nil {
			s.Problems = append(s.Problems, problemOf(info.Damage.File, info.Damage))
		}
		if due {
			l.Archivable++
		}
		l.LastSeq = max(info.Next, 1) - 1
		switch due = false; info.Place() {
		case store.Live:
			l.Live.add(info)
			due = l.LastSeq <= safe.seq
		case store.Archived:
			if l.Archived.add(info); !info.Uploaded {
				pending.add(info)
			}
		case store.Remote:
			l.Remote.add(info)
		}
		if info.Uploaded && info.First == unsent {
			unsent = info.Next
		}
		if opts.Segments {
			l.Segments = append(l.Segments, segmentOf(log, info))
		}
	})
	if log.Horizon != nil {
		l.LastSeq = min(l.LastSeq, log.Horizon.Next()-1)
	}
	return l, max(unsent, 1) - 1, err
}

func (t *Totals) add(info store.Info) {
	t.Segments += info.Count
	t.Bytes += info.Bytes
	t.StoredBytes += info.Stored
}

// A statusMemory is what one Status leaves for the next.
type statusMemory struct {
	snapshots      snapshot.Recent
	inputs, events store.Surveyor
	info           atomic.Pointer[Info]
}

// infoOf reads input 0 once. It never changes, and the survey watches its file.
func (m *statusMemory) infoOf(ctx context.Context, f *folder) (Info, error) {
	if info := m.info.Load(); info != nil {
		return *info, nil
	}
	info, err := f.offline().info(ctx)
	if errors.Is(err, ErrBucket) {
		return info, &DamageError{File: f.inputs.File(store.Copy{}), Reason: "the first input segment is only in the bucket: repair brings it back"}
	}
	if err == nil {
		m.info.Store(&info)
	}
	return info, err
}

// appendNew adds a problem unless its file has one already.
func appendNew(problems []Problem, p Problem) []Problem {
	if slices.ContainsFunc(problems, func(q Problem) bool { return q.File == p.File }) {
		return problems
	}
	return append(problems, p)
}
