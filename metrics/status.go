package metrics

import (
	"cmp"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/daybook/daybook"
)

const prefix = "daybook_"

var (
	statusUp  = describe("status_up", "1 if the last reading of the journal's status succeeded.")
	statusAge = describe("status_age_seconds", "Age of the status that the other gauges come from.")
	info      = describe("journal_info", "Always 1, with the journal's id and its machine's name.", "journal", "machine")
	problems  = describe("journal_problems", "Damaged or missing segments that the status can see or a reader has run into.")
	warnings  = describe("journal_warnings", "Damaged snapshots and cursors.")
	diskFree  = describe("disk_free_bytes", "Free space on the journal's disk.")

	logFirst      = describe("log_first_seq", "The seq at which a log's history begins, which is 1 unless it has been pruned.", "log")
	logLast       = describe("log_last_seq", "The seq of a log's last record.", "log")
	logSegments   = describe("log_segments", "A log's segments in one place.", "log", "place")
	logBytes      = describe("log_bytes", "Size of a log's segments in one place, uncompressed.", "log", "place")
	logStored     = describe("log_stored_bytes", "Size of a log's files in one place.", "log", "place")
	logArchivable = describe("log_archivable_segments", "Live segments that the archiver's next run would compress.", "log")
	safePoint     = describe("safe_point_seq", "The seq up to which a log may be archived.", "log")
	safeHolder    = describe("safe_point_held", "Always 1, with what keeps a log's safe point from being higher.", "log", "holder")

	cursorSeq = describe("cursor_seq", "The seq of the last event that a cursor's reader has finished with.", "cursor")
	cursorLag = describe("cursor_lag_events", "Events after a cursor.", "cursor")

	snapshots     = describe("snapshots", "Intact snapshots that are kept.")
	snapshotAge   = describe("snapshot_age_seconds", "Age of the newest intact snapshot. With none, the time for which the journal has been watched.")
	snapshotBytes = describe("snapshot_bytes", "Size of the newest intact snapshot.")
	snapshotLag   = describe("snapshot_lag_inputs", "Inputs after the newest intact snapshot, which a start after a crash would replay.")

	archivedSnapshots = describe("archived_snapshots", "Archived snapshots in one place.", "place")
	archivedStored    = describe("archived_snapshot_stored_bytes", "Size of the archived snapshots in one place.", "place")
	archivedGap       = describe("archived_snapshot_gap_inputs", "The most inputs between two snapshots, which the state at a past moment may have to replay.")

	bucketSeq      = describe("bucket_seq", "The seq up to which the bucket has a log, without a gap.", "log")
	bucketLag      = describe("bucket_lag_inputs", "Inputs that are not in the bucket yet, and would be lost with the disk.")
	bucketDelay    = describe("bucket_lag_seconds", "Time since a scrape first saw an input that is still not in the bucket.")
	bucketDetached = describe("bucket_detached", "1 if the journal only reads old history from its bucket, and uploads nothing.")
	bucketPending  = describe("bucket_pending_segments", "Archives that wait to be uploaded.")
	bucketBytes    = describe("bucket_pending_bytes", "Size of the archives that wait to be uploaded.")

	recipients   = describe("encryption_recipients", "Keys to which the bucket and backups are encrypted, or 0 if they are clear.")
	rekeying     = describe("encryption_rekeying", "1 while the bucket may hold objects that are clear or are encrypted to other keys.")
	rekeyObjects = describe("encryption_objects_left", "Objects that are known to be clear or encrypted to other keys.")

	keys         = describe("idempotency_keys", "Idempotency keys that are remembered.")
	keyWindow    = describe("idempotency_window_keys", "The most idempotency keys that can be remembered.")
	repeats      = describe("repeats_total", "Calls that got their first answer again.")
	timersFired  = describe("timers_fired_total", "Timers of the machine that have fired.")
	timerOverdue = describe("timer_overdue_seconds", "How far the machine's next timer lay in the past when the status was read.")
	panics       = describe("panics_total", "Inputs that the machine has failed on.")
	savedPanics  = describe("saved_panics", "Inputs that the machine has failed on, and that are saved in the journal's folder.")
	rebuilding   = describe("rebuilding", "1 while inputs wait for the machine to be rebuilt after a panic.")

	digestSeq = describe("digest_seq", "The last input that has been hashed for the digest.")

	backlogBytes = describe("backlog_bytes", "Size of a backlog that is so large that it limits the rate of inputs.", "of")
	backlogLimit = describe("backlog_limit_bytes", "The size under which backlogs are kept by slowing inputs, or 0 if they are not.")
	slowed       = describe("inputs_slowed_seconds_total", "Time for which inputs have waited for a backlog.")

	statusGauges = []*prometheus.Desc{
		statusUp, statusAge, info, problems, warnings, diskFree,
		logFirst, logLast, logSegments, logBytes, logStored, logArchivable, safePoint, safeHolder,
		cursorSeq, cursorLag, snapshots, snapshotAge, snapshotBytes, snapshotLag,
		archivedSnapshots, archivedStored, archivedGap,
		bucketSeq, bucketLag, bucketDelay, bucketDetached, bucketPending, bucketBytes,
		recipients, rekeying, rekeyObjects,
		keys, keyWindow, repeats, timersFired, timerOverdue, panics, savedPanics, rebuilding,
		digestSeq, backlogBytes, backlogLimit, slowed,
	}
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, labels, nil)
}

// label makes any text a value that Prometheus takes.
func label(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// gauges is where one scrape's gauges go.
type gauges chan<- prometheus.Metric

func (g gauges) set(desc *prometheus.Desc, value float64, labels ...string) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (g gauges) count(desc *prometheus.Desc, total uint64) {
	g <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(total))
}

func (g gauges) flag(desc *prometheus.Desc, on bool, labels ...string) {
	if on {
		g.set(desc, 1, labels...)
	} else {
		g.set(desc, 0, labels...)
	}
}

func (g gauges) sample(s sample) {
	g.flag(statusUp, s.ok)
	g.set(statusAge, time.Since(s.taken).Seconds())
	status := s.status
	if status == nil {
		return
	}
	g.set(info, 1, status.Journal, label(status.Machine))
	g.set(problems, float64(len(status.Problems)))
	g.set(warnings, float64(len(status.Warnings)))
	g.set(diskFree, float64(status.FreeBytes))
	start := cmp.Or(status.Pruned, &daybook.Start{FirstInput: 1, FirstEvent: 1})
	g.set(logFirst, float64(start.FirstInput), "input")
	g.set(logFirst, float64(start.FirstEvent), "events")
	g.log("input", status.Input)
	g.log("events", status.Events)
	for name, seq := range status.Cursors {
		g.set(cursorSeq, float64(seq), name)
		g.set(cursorLag, lag(status.Events.LastSeq, seq), name)
	}
	g.set(savedPanics, float64(len(status.Panics)))
	if status.Writer != nil {
		g.writer(*status.Writer, s.taken)
	}
	g.encryption(status.Encryption)
	if status.Bucket != nil {
		g.bucket(*status.Bucket, s.behindSince)
	}

	archived := status.ArchivedSnapshots
	for place, totals := range map[string]daybook.SnapshotTotals{"archive": archived.Archived, "remote": archived.Remote} {
		g.set(archivedSnapshots, float64(totals.Snapshots), place)
		g.set(archivedStored, float64(totals.StoredBytes), place)
	}
	g.set(archivedGap, float64(archived.LongestGap))

	newest := daybook.Snapshot{Time: s.watched}
	if n := len(status.Snapshots); n > 0 {
		newest = status.Snapshots[n-1]
	}
	g.set(snapshots, float64(len(status.Snapshots)))
	g.set(snapshotAge, max(time.Since(newest.Time).Seconds(), 0))
	g.set(snapshotBytes, float64(newest.Bytes))
	g.set(snapshotLag, lag(status.Input.LastSeq, newest.InputSeq))
}

// writer goes by the time of the reading, or a timer that has fired since would seem overdue.
func (g gauges) writer(w daybook.WriterStatus, taken time.Time) {
	var overdue time.Duration
	if !w.NextTimer.IsZero() {
		overdue = max(taken.Sub(w.NextTimer), 0)
	}
	g.set(keys, float64(w.Keys))
	g.set(keyWindow, float64(w.KeyWindow))
	g.count(repeats, w.Repeats)
	g.count(timersFired, w.TimersFired)
	g.set(timerOverdue, overdue.Seconds())
	g.count(panics, w.Panics)
	g.flag(rebuilding, w.Rebuilding)
	g.set(digestSeq, float64(w.DigestSeq))
	for _, b := range w.Behind {
		g.set(backlogBytes, float64(b.Bytes), b.Of)
	}
	g.set(backlogLimit, float64(w.MaxBacklog))
	g <- prometheus.MustNewConstMetric(slowed, prometheus.CounterValue, w.SlowedSeconds)
}

// encryption is reported for a clear journal too, so that an alert can insist on it.
func (g gauges) encryption(e *daybook.EncryptionStatus) {
	if e == nil {
		e = new(daybook.EncryptionStatus)
	}
	g.set(recipients, float64(len(e.Recipients)))
	g.flag(rekeying, e.Rekeying)
	g.set(rekeyObjects, float64(e.ObjectsLeft))
}

// bucket reports no lag for a detached journal, which is not meant to catch up.
func (g gauges) bucket(b daybook.BucketStatus, behindSince time.Time) {
	g.flag(bucketDetached, b.Detached)
	if b.Detached {
		return
	}
	var delay time.Duration
	if !behindSince.IsZero() {
		delay = time.Since(behindSince)
	}
	g.set(bucketSeq, float64(b.InputSeq), "input")
	g.set(bucketSeq, float64(b.EventSeq), "events")
	g.set(bucketLag, float64(b.InputsBehind))
	g.set(bucketDelay, delay.Seconds())
	g.set(bucketPending, float64(b.Pending.Segments))
	g.set(bucketBytes, float64(b.Pending.StoredBytes))
}

func (g gauges) log(name string, l daybook.LogStatus) {
	g.set(logLast, float64(l.LastSeq), name)
	g.set(logArchivable, float64(l.Archivable), name)
	g.set(safePoint, float64(l.SafePoint), name)
	g.set(safeHolder, 1, name, l.HeldBy)
	for place, totals := range map[string]daybook.Totals{"live": l.Live, "archive": l.Archived, "remote": l.Remote} {
		g.set(logSegments, float64(totals.Segments), name, place)
		g.set(logBytes, float64(totals.Bytes), name, place)
		g.set(logStored, float64(totals.StoredBytes), name, place)
	}
}

// lag is 0 for a seq beyond the last, which a damaged log can give.
func lag(last, seq uint64) float64 { return float64(last - min(seq, last)) }
