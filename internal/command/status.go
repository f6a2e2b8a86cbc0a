package command

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newStatus(app *App) *cobra.Command {
	var opts daybook.StatusOptions
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show where each log is stored, and what keeps it from being archived",
		Args:  Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			reader, err := app.OpenReader(cmd.Context())
			if err != nil {
				return err
			}
			status, err := reader.Status(cmd.Context(), opts)
			if err != nil {
				return err
			}
			app.warn(status.Warnings)
			err = app.foundBadFiles(status.Warnings)
			if len(status.Problems) > 0 {
				err = Advise(app.foundProblems(status.Problems), "There may be more: `"+app.name+" verify` reads every file through.")
			}
			return app.Conclude(statusResult{status, app.InBucket(), app.heldKeys()}, err)
		},
	}
	cmd.Flags().BoolVar(&opts.Segments, "segments", false, "list every segment")
	return AllowBucket(cmd)
}

// The cells of a bar differ in shade, so that it needs no colour.
const (
	remoteCell   = "▒"
	ArchivedCell = "█"
	LiveCell     = "░"
)

// Bar draws a log's remote, archived and live segments in proportion, in width cells. A
// kind that has any segment gets a cell, however few it has.
func Bar(log daybook.LogStatus, width int) string {
	remote, archived, live := log.Remote.Segments, log.Archived.Segments, log.Live.Segments
	total := max(remote+archived+live, 1)
	edge := func(segments, least, most int) int { return min(max((segments*width+total/2)/total, least), most) }
	first := edge(remote, min(remote, 1), width-min(archived, 1)-min(live, 1))
	second := edge(remote+archived, first+min(archived, 1), width-min(live, 1))
	return strings.Repeat(remoteCell, first) + strings.Repeat(ArchivedCell, second-first) + strings.Repeat(LiveCell, width-second)
}

type statusResult struct {
	daybook.Status
	// inBucket says that the status was read from the bucket, and not from a folder.
	inBucket bool
	// held are the public keys of the identities that were given.
	held []string
}

func (s statusResult) WriteText(w io.Writer) {
	where := Size(s.FreeBytes) + " free"
	if s.inBucket {
		where = "as its bucket has it"
	}
	section(w, "journal", fmt.Sprintf("%s (%s), %s", s.Journal, cmp.Or(s.Machine, "unknown machine"), where))
	if s.Node != "" {
		section(w, "node", s.Node+", a member of a cluster")
	}
	if s.Parent != "" {
		section(w, "parent", s.Parent+", up to input "+Count(*s.Fork))
	}
	if p := s.Pruned; p != nil {
		section(w, "pruned", fmt.Sprintf("History begins at input %s and event %s, after %s.", Count(p.FirstInput), Count(p.FirstEvent), p.PrunedUntil.Format(time.RFC3339)),
			"It was pruned at "+p.PrunedAt.Format(time.RFC3339)+".")
	}
	fmt.Fprintln(w)
	section(w, "input", s.describeLog(s.Input, "input")...)
	fmt.Fprintln(w)
	section(w, "events", s.describeLog(s.Events, "event")...)
	fmt.Fprintln(w)
	if s.Bucket != nil {
		section(w, "bucket", s.describeBucket()...)
	}
	if s.Encryption != nil {
		section(w, "encryption", describeEncryption(s)...)
	}
	section(w, "snapshots", s.describeSnapshots()...)
	section(w, "cursors", s.describeCursors()...)
	if len(s.Panics) > 0 {
		section(w, "panics", describePanics(s.Panics)...)
	}
	writeSegments(w, slices.Concat(s.Input.Segments, s.Events.Segments))
	if len(s.Problems) > 0 {
		fmt.Fprintln(w)
		writeProblems(w, s.Problems)
	}
}

// section writes lines with a title in the margin.
func section(w io.Writer, title string, lines ...string) {
	if len(lines) == 0 {
		lines = []string{"none"}
	}
	for _, line := range lines {
		fmt.Fprintf(w, "%-11s%s\n", title, line)
		title = ""
	}
}

func (s statusResult) describeLog(log daybook.LogStatus, record string) []string {
	lines := []string{Bar(log, 40) + "  " + Plural(log.LastSeq, record)}
	if s.Bucket != nil {
		lines = append(lines, remoteCell+" remote    "+describeArchives(log.Remote))
	}
	lines = append(lines,
		ArchivedCell+" archived  "+describeArchives(log.Archived),
		fmt.Sprintf("%s live      %s, %s", LiveCell, Plural(log.Live.Segments, "segment"), Size(log.Live.Bytes)))
	if s.inBucket {
		return lines // archiving is the writer's concern
	}
	lines = append(lines, s.describeSafePoint(log)...)
	if log.Archivable > 0 {
		lines = append(lines, fmt.Sprintf("The next archiver run takes %s.", Plural(log.Archivable, "segment")))
	}
	return lines
}

func describeArchives(a daybook.Totals) string {
	if a.Segments == 0 {
		return "nothing"
	}
	return fmt.Sprintf("%s, %s stored in %s (%s)",
		Plural(a.Segments, "segment"), Size(a.Bytes), Size(a.StoredBytes), Ratio(a.Bytes, a.StoredBytes))
}

func (s statusResult) describeBucket() []string {
	b := s.Bucket
	lines := []string{describeLocation(b.Location)}
	switch {
	case s.inBucket:
		return lines
	case b.Detached:
		return append(lines, "Detached: this copy reads old history there, and uploads nothing.")
	}
	reach := fmt.Sprintf("up to input %s and event %s", Count(b.InputSeq), Count(b.EventSeq))
	if !b.ShippedAt.IsZero() {
		reach += ", last written at " + b.ShippedAt.UTC().Format(time.RFC3339)
	}
	lag := "It has every input."
	if b.InputsBehind > 0 {
		lag = Plural(b.InputsBehind, "input") + " behind, which only this disk has"
	}
	pending := "It has every archive."
	if b.Pending.Segments > 0 {
		pending = fmt.Sprintf("Still to upload: %s, %s.", Plural(b.Pending.Segments, "archive"), Size(b.Pending.StoredBytes))
	}
	return append(lines, reach, lag, pending)
}

func (s statusResult) describeSafePoint(log daybook.LogStatus) []string {
	point := "Safe point " + Count(log.SafePoint)
	cursor, heldByCursor := strings.CutPrefix(log.HeldBy, "cursor:")
	switch {
	case heldByCursor:
		return []string{
			point + ", held by the cursor " + cursor + ".",
			"It moves with that reader. `cursor drop` forgets one that is gone.",
		}
	case len(s.Snapshots) == 0:
		return []string{point + ", held because there is no snapshot yet.", "It moves with the first snapshot."}
	}
	return []string{
		point + ", held by the oldest kept snapshot.",
		"It moves when a newer snapshot pushes that one out.",
	}
}

func (s statusResult) describeSnapshots() []string {
	var lines []string
	for _, snapshot := range s.Snapshots {
		lines = append(lines, fmt.Sprintf("input %s, event %s (%s, %s)",
			Count(snapshot.InputSeq), Count(snapshot.EventSeq), Size(snapshot.Bytes), snapshot.Time.UTC().Format(time.RFC3339)))
	}
	if a := s.ArchivedSnapshots; a.LastInput > 0 {
		line := fmt.Sprintf("%s archived, up to input %s (%s)",
			Count(a.Archived.Snapshots+a.Remote.Snapshots), Count(a.LastInput), Size(a.Archived.StoredBytes+a.Remote.StoredBytes))
		if a.Remote.Snapshots > 0 && !s.inBucket {
			line += ", " + Count(a.Remote.Snapshots) + " of them only in the bucket"
		}
		lines = append(lines, line)
	}
	return lines
}

func (s statusResult) describeCursors() []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s.Cursors)) {
		seq := s.Cursors[name]
		// After a crash the event log may end before a cursor.
		behind := max(s.Events.LastSeq, seq) - seq
		lines = append(lines, fmt.Sprintf("%s at event %s, %s behind", name, Count(seq), Count(behind)))
	}
	return lines
}

func describePanics(saved []daybook.SavedPanic) (lines []string) {
	// A reason may quote a stranger's input, which must not control the terminal.
	printable := func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}
	for _, p := range saved {
		lines = append(lines, p.File, "  "+strings.Map(printable, cmp.Or(p.Reason, "no reason is saved")))
	}
	return append(lines, "Each has its caller and stack in a .txt file. Delete both files once it is dealt with.")
}

func writeSegments(w io.Writer, segments []daybook.Segment) {
	if len(segments) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nFIRST\tLAST\tWHERE\tSIZE\tSTORED\tFILE")
	for _, s := range segments {
		last := "-"
		if s.LastSeq >= s.FirstSeq {
			last = fmt.Sprint(s.LastSeq)
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\n", s.FirstSeq, last, s.Where, Size(s.Bytes), Size(s.StoredBytes), s.File)
	}
	table.Flush()
}
