package command

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
)

// seconds is a duration that JSON gives in seconds.
type seconds time.Duration

func (s seconds) String() string { return command.Elapsed(time.Duration(s)) }

func (s seconds) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "%.6f", time.Duration(s).Seconds()), nil
}

// A demoReport is what the demo has measured, and the words for it.
type demoReport struct {
	// Dir is empty if the journal is not kept.
	Dir           string `json:"dir,omitempty"`
	SegmentSize   int64  `json:"segment_size"`
	SnapshotEvery int64  `json:"snapshot_every"`

	Commands uint64  `json:"commands"`
	Events   uint64  `json:"events"`
	Trading  seconds `json:"trading_seconds"`
	// Stalled is the status while the cursor lags, and Released once it has caught up.
	Stalled  daybook.Status `json:"stalled"`
	Released daybook.Status `json:"released"`

	Restart    seconds `json:"restart_seconds"`
	Replayed   uint64  `json:"replayed"`
	OpenOrders int     `json:"open_orders"`

	Seek     seconds `json:"seek_seconds"`
	trade    exchange.Event
	tradeSeq uint64

	Codecs []codecReport `json:"codecs"`
}

// A codecReport is about the archived part of both logs, but for the replay check,
// which covers all of them.
type codecReport struct {
	Codec           string  `json:"codec"`
	Bytes           int64   `json:"bytes"`
	StoredBytes     int64   `json:"stored_bytes"`
	BytesPerCommand float64 `json:"bytes_per_command"`
	Check           seconds `json:"check_seconds"`
	SHA256          string  `json:"sha256"`
}

func newCodecReport(name string, s daybook.Status, check daybook.CheckReport, took time.Duration) codecReport {
	eventsPerCommand := float64(s.Events.LastSeq) / float64(s.Input.LastSeq)
	return codecReport{
		Codec:       name,
		Bytes:       s.Input.Archived.Bytes + s.Events.Archived.Bytes,
		StoredBytes: s.Input.Archived.StoredBytes + s.Events.Archived.StoredBytes,
		// The two archives end at different commands, so each is averaged by itself.
		BytesPerCommand: storedPerRecord(s.Input) + eventsPerCommand*storedPerRecord(s.Events),
		Check:           seconds(took),
		SHA256:          check.SHA256,
	}
}

// storedPerRecord needs the segments listed, and the archived ones to come first.
func storedPerRecord(log daybook.LogStatus) float64 {
	if log.Archived.Segments == 0 {
		return 0
	}
	return float64(log.Archived.StoredBytes) / float64(log.Segments[log.Archived.Segments-1].LastSeq)
}

func (r *demoReport) tellPlan() string {
	return fmt.Sprintf("A simulated market, with segments of %s and a snapshot every %s commands.\n",
		command.Size(r.SegmentSize), command.Count(r.SnapshotEvery))
}

func (r *demoReport) tellTrading() string {
	return fmt.Sprintf(`
1. Trade. %s commands gave %s events in %s, all on the disk.
   Old segments were archived meanwhile, but the reader %q stalled at
   event %s, and its cursor keeps all that it has not read live.

%s`, command.Count(r.Commands), command.Count(r.Events), r.Trading,
		demoCursor, command.Count(r.Stalled.Cursors[demoCursor]), drawLogs(r.Stalled))
}

func (r *demoReport) tellRelease() string {
	freed := r.Released.Events.Archived.Segments - r.Stalled.Events.Archived.Segments
	return fmt.Sprintf(`
2. The reader catches up, and %d more segments are archived. What a restart
   could need stays live.

%s`, freed, drawLogs(r.Released))
}

func drawLogs(s daybook.Status) string {
	draw := func(name string, log daybook.LogStatus) string {
		return fmt.Sprintf("   %-6s %s %2d archived, %2d live, held by %s\n",
			name, command.Bar(log, 24), log.Archived.Segments, log.Live.Segments, log.HeldBy)
	}
	return draw("input", s.Input) + draw("events", s.Events)
}

func (r *demoReport) tellRestart() string {
	return fmt.Sprintf("\n3. Restart. The last snapshot brings back %s in %s.\n",
		command.Plural(r.OpenOrders, "open order"), r.Restart)
}

func (r *demoReport) tellReadBack() string {
	verb := map[exchange.Side]string{exchange.Buy: "bought", exchange.Sell: "sold"}[r.trade.Side]
	return fmt.Sprintf("\n4. Look back. Event %s comes out of the archive in %s:\n   %s %s %s %s at %s.\n",
		command.Count(r.tradeSeq), r.Seek, r.trade.Account, verb, r.trade.Qty, r.trade.Symbol, r.trade.Price)
}

func (r *demoReport) tellCodecs() string {
	const row = "   %-8s %10s %7s %15s %14s   %.12s\n"
	var text strings.Builder
	fmt.Fprintf(&text, "\n5. Store the %s of archived history with each codec, and replay it all.\n\n", command.Size(r.Codecs[0].Bytes))
	fmt.Fprintf(&text, row, "codec", "size", "ratio", "bytes/command", "replay check", "sha256")
	for _, c := range r.Codecs {
		fmt.Fprintf(&text, row, c.Codec, command.Size(c.StoredBytes), command.Ratio(c.Bytes, c.StoredBytes),
			fmt.Sprintf("%.1f", c.BytesPerCommand), c.Check, c.SHA256)
	}
	return text.String()
}

// WriteText ends the story, whose steps have been told as they happened.
func (r *demoReport) WriteText(w io.Writer) {
	fmt.Fprintf(w, "\nEach replay began at command 1, and gave all %s events again.\n", command.Count(r.Events))
	if r.Dir != "" {
		fmt.Fprintf(w, "The journal is kept. Try `daybook status --dir %s`.\n", r.Dir)
	}
}
