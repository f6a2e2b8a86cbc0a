package daybook

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/admin"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/tiering"
)

// A Status says how much of each log lives where, and who holds each safe point.
type Status struct {
	// Journal is the journal's id, and Machine the name of its [Definition].
	Journal string `json:"journal"`
	Machine string `json:"machine"`
	// Parent and Fork are as in [Info].
	Parent string  `json:"parent,omitempty"`
	Fork   *uint64 `json:"fork,omitempty"`
	// Node is the folder's name in its cluster, if it belongs to one.
	Node string `json:"node,omitempty"`

	// Pruned is nil if history is whole.
	Pruned *Start `json:"pruned,omitempty"`

	Input  LogStatus `json:"input"`
	Events LogStatus `json:"events"`
	// Snapshots lists the intact kept ones, oldest first.
	Snapshots         []Snapshot             `json:"snapshots"`
	ArchivedSnapshots ArchivedSnapshotStatus `json:"archived_snapshots"`
	Cursors           map[string]uint64      `json:"cursors"`
	FreeBytes         int64                  `json:"free_bytes"`
	// Bucket is nil if the journal has none.
	Bucket *BucketStatus `json:"bucket,omitempty"`
	// Encryption is nil unless the journal's bucket and backups are encrypted.
	Encryption *EncryptionStatus `json:"encryption,omitempty"`

	// Problems is the damage to the logs that shows without reading them through, and any
	// that this Reader has met and that is still there. If the archive folder cannot be
	// read, that is one, and its segments are not counted.
	// Warnings is the bad snapshots and cursors, which lose no history.
	Problems []Problem `json:"problems,omitempty"`
	Warnings []Problem `json:"warnings,omitempty"`
	// Panics lists the saved inputs that the machine has failed on, newest first.
	Panics []SavedPanic `json:"panics,omitempty"`
	// Failures and Writer are known only to the writer's own [Journal.Reader].
	Failures []Failure     `json:"failures,omitempty"`
	Writer   *WriterStatus `json:"writer,omitempty"`
}

// A SavedPanic is an input that the machine has failed on. The newest 20 are kept, until an
// operator deletes them.
type SavedPanic struct {
	// File holds the input's bytes, and is a path from the journal's folder. The file of the same
	// name that ends in .txt has the caller and the stack.
	File   string    `json:"file"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
}

// A WriterStatus says what a running journal is doing. Its counts begin at [Open].
type WriterStatus struct {
	// Keys is how many idempotency keys it remembers, of at most KeyWindow. Repeats counts the
	// calls that got their first answer again.
	Keys      int    `json:"keys"`
	KeyWindow int    `json:"key_window"`
	Repeats   uint64 `json:"repeats"`
	// NextTimer is zero if the machine wants none.
	TimersFired uint64    `json:"timers_fired"`
	NextTimer   time.Time `json:"next_timer,omitzero"`
	// Panics counts the inputs that the machine has failed on. Inputs wait while it is Rebuilding.
	Panics     uint64 `json:"panics"`
	Rebuilding bool   `json:"rebuilding"`
	// Refusing says why every input is refused now, such as a full disk, and is otherwise empty.
	Refusing string `json:"refusing,omitempty"`
	// Behind lists the work that limits the rate of inputs now, so as to stay within MaxBacklog, which is 0 if
	// there is no limit. SlowedSeconds is how long inputs have waited for such work.
	Behind        []Backlog `json:"behind,omitempty"`
	MaxBacklog    int64     `json:"max_backlog"`
	SlowedSeconds float64   `json:"slowed_seconds"`
	// Archiving is false with [Options.NoArchive].
	Archiving bool `json:"archiving"`
	// DigestSeq is the last input that has been hashed, after which [Journal.Digest] goes on.
	DigestSeq uint64 `json:"digest_seq"`
}

func (w ownWriter) status() *WriterStatus { return new(w.journal.WriterStatus()) }

// WriterStatus returns that part of a [Status] alone. It reads no file and waits for no input,
// so it suits a health check.
func (j *Journal) WriterStatus() WriterStatus {
	a := j.sequencer.Activity()
	s := WriterStatus{
		Keys: a.Keys, KeyWindow: j.opts.KeyWindow, Repeats: j.repeats.Load(), TimersFired: a.TimersFired, NextTimer: a.NextTimer,
		Panics: a.Panics, Rebuilding: a.Rebuilding, Archiving: !j.opts.NoArchive, DigestSeq: j.background.DigestSeq(),
	}
	pace := j.background.Pacer().Pace()
	s.Behind, s.MaxBacklog, s.SlowedSeconds = backlogs(pace.Behind), pace.Limit, pace.Slowed.Seconds()
	err := cmp.Or(j.Err(), j.background.Refusal())
	if err == nil && j.node != nil {
		err = j.node.Refusal()
	}
	if err != nil {
		s.Refusing, _, _ = strings.Cut(err.Error(), "\n") // without a stack
	}
	return s
}

// A BucketStatus says how far the bucket is behind, by what the writer has noted in the folder.
type BucketStatus struct {
	Location
	// InputSeq and EventSeq are how far the bucket has each log, without a gap.
	InputSeq uint64 `json:"input_seq"`
	EventSeq uint64 `json:"event_seq"`
	// InputsBehind counts the inputs after InputSeq, which a lost disk would take with it.
	InputsBehind uint64 `json:"inputs_behind"`
	// Pending sums up the archives that wait to be uploaded.
	Pending Totals `json:"pending"`
	// ShippedAt is when the bucket last took a piece of the tail.
	ShippedAt time.Time `json:"shipped_at,omitzero"`
	// Detached says that the journal only reads the bucket: see [Remote.Detach].
	Detached bool `json:"detached,omitempty"`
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

// A Segment is one piece of a log.
type Segment struct {
	FirstSeq uint64 `json:"first_seq"`
	// LastSeq is below FirstSeq if the segment has no record yet.
	LastSeq uint64 `json:"last_seq"`
	// Where is "live", "archive" or "remote". File is a path from the journal's folder,
	// or a key below the bucket's prefix.
	Where string `json:"where"`
	File  string `json:"file"`
	// Bytes is the size of the segment, and StoredBytes the size of its file. While a
	// writer runs, the last segment's file has its full size from the start.
	Bytes       int64 `json:"bytes"`
	StoredBytes int64 `json:"stored_bytes"`
}

// A Failure is background work that failed when it was last tried.
type Failure struct {
	// Task is "snapshot", "archive", "snapshot-archive", "upload", "manifest", "rekey", "tail", "digest" or "prune".
	Task  string    `json:"task"`
	Error string    `json:"error"`
	Time  time.Time `json:"time"`
	// Count is how many times in a row it has failed.
	Count int `json:"count"`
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
	r.trySync(ctx)
	failures := convert(r.writer.Failures(), func(f tiering.Failure) Failure { return Failure(f) })
	found, err := r.inspector().Inspect(ctx, opts.Segments)
	if err != nil {
		return Status{}, err
	}
	encryption, err := found.AddEncryption(r.folder())
	if err != nil {
		return Status{}, err
	}
	s := Status{
		Journal: found.Info.Journal, Machine: found.Info.Machine, Parent: found.Info.Parent, Node: found.Node,
		Input: logStatus(found.Inputs, opts), Events: logStatus(found.Events, opts),
		Snapshots: []Snapshot{}, ArchivedSnapshots: sumUpArchived(found), Cursors: map[string]uint64{}, FreeBytes: found.FreeBytes,
		Problems: problems(found.Problems), Warnings: problems(append(found.Markers.Problems(), found.BadArchived...)), Failures: failures,
		Panics: convert(found.Panics, func(p journal.SavedPanic) SavedPanic { return SavedPanic(p) }), Writer: r.writer.status(),
	}
	if found.Start.Any() {
		s.Pruned = new(startOf(found.Start))
	}
	s.Encryption = (*EncryptionStatus)(encryption)
	if s.Parent != "" {
		s.Fork = &found.Info.Fork
	}
	for _, file := range found.Markers.Snapshots.Sound {
		s.Snapshots = append(s.Snapshots, Snapshot(tiering.Describe(file)))
	}
	for _, c := range found.Markers.Cursors {
		s.Cursors[c.Name] = c.Seq
	}
	if at := cmp.Or(found.Bucket.Location, r.writer.Bucket()); at.URL != "" {
		inputs, events, shipped := found.Inputs, found.Events, found.Shipped
		// The note is read last, so beside a writer it may be ahead of the rest.
		input, event := min(max(inputs.UploadedSeq, shipped.Input), inputs.LastSeq), min(max(events.UploadedSeq, shipped.Event), events.LastSeq)
		s.Bucket = &BucketStatus{
			Location: Location(at), InputSeq: input, EventSeq: event, InputsBehind: inputs.LastSeq - input,
			Pending: Totals(inputs.Pending.Plus(events.Pending)), ShippedAt: shipped.Time, Detached: found.Bucket.Detached,
		}
	}
	return s, nil
}

func logStatus(sum admin.LogSummary, opts StatusOptions) LogStatus {
	l := LogStatus{
		LastSeq: sum.LastSeq, SafePoint: sum.SafePoint.Seq, HeldBy: "snapshot", Archivable: sum.Archivable,
		Live: Totals(sum.In[history.Live]), Archived: Totals(sum.In[history.Archived]), Remote: Totals(sum.In[history.Remote]),
	}
	if name := sum.SafePoint.Cursor; name != "" {
		l.HeldBy = "cursor:" + name
	}
	if opts.Segments {
		l.Segments = listed(convert(sum.Segments, func(s admin.Segment) Segment { return Segment(s) }))
	}
	return l
}

// InputSegments yields the segments of the input log, oldest first. They are those that
// [StatusOptions.Segments] lists, but are never all in memory. An error ends the sequence.
//
// It sends no request to the bucket. Damage is no error here: [Reader.Status] reports it.
func (r *Reader) InputSegments(ctx context.Context) iter.Seq2[Segment, error] {
	return segments(r.inspector().InputSegments(ctx))
}

// EventSegments is [Reader.InputSegments] for the event log.
func (r *Reader) EventSegments(ctx context.Context) iter.Seq2[Segment, error] {
	return segments(r.inspector().EventSegments(ctx))
}

func segments(all iter.Seq2[admin.Segment, error]) iter.Seq2[Segment, error] {
	return func(yield func(Segment, error) bool) {
		all(func(s admin.Segment, err error) bool { return yield(Segment(s), err) })
	}
}
