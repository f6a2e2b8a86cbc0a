package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newArchive(app *App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "archive",
		Short: "Compress the finished segments up to each safe point",
		Long: `Compress the finished segments up to each log's safe point, without taking a snapshot.
A safe point is the seq that the oldest kept snapshot and, for events, every cursor has passed.
If the journal has a bucket, or --remote gives it one, also bring that up to date, and
delete the local archives beyond --keep-local.
A running writer does this by itself.`,
		Args: Args(),
	}
	flags := cmd.Flags()
	write := AddWriteFlags(flags)
	hideFlags(flags, "segment-size", "key-window", "snapshot-every", "snapshot-interval", "min-free", "max-backlog", "no-archive", "max-lag", "ack", "resume", "new", "journal")
	flags.Lookup("keep-snapshots").Usage = "first drop all but the newest N snapshots (default: drop none)"
	rewrite := flags.Bool("rewrite", false, "also convert existing archives to --codec, which must be set")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *rewrite && write.codec == "" {
			return Advise(Usagef("--rewrite needs --codec, to say what every archive is to become"), "`"+app.name+" status --segments` shows what they are now.")
		}
		defer collectSooner(10)() // two encoders of packed can hold 30 MiB
		remote := write.bucket.storage(app)
		remote.Detach = write.bucket.none()
		report, err := daybook.Archive(cmd.Context(), app.Dir, daybook.ArchiveOptions{
			Codec: write.codec, Rewrite: *rewrite, KeepSnapshots: write.keepSnapshots, Logger: app.Logger,
			SnapshotShare: write.Options(app).SnapshotShare, Remote: remote,
		})
		// A run goes on past a damaged segment, so it has a result as well.
		if _, damaged := errors.AsType[*daybook.DamageError](err); err == nil || damaged {
			result := archiveResult{ArchiveReport: report, rewrite: *rewrite && err == nil, codec: write.codec}
			if err == nil {
				result.after, err = app.checkSafePoints(cmd.Context())
			}
			return app.Conclude(result, err)
		}
		if report.Archived > 0 {
			err = Advise(err, "It had archived "+Plural(report.Archived, "segment")+". Run it again for the rest.")
		}
		return AdviseUpload(err)
	}
	return cmd
}

// checkSafePoints fails if a snapshot or a cursor is damaged, since the archiver has then
// stopped short of where it would have. It returns the status that it has read.
func (a *App) checkSafePoints(ctx context.Context) (statusResult, error) {
	reader, err := a.OpenReader(ctx)
	if err != nil {
		return statusResult{}, err
	}
	status, err := reader.Status(ctx, daybook.StatusOptions{})
	if err != nil {
		return statusResult{}, err
	}
	a.warn(status.Warnings)
	return statusResult{Status: status, held: a.heldKeys()}, a.foundBadFiles(status.Warnings)
}

// AdviseUpload says how things stand if err, from an archiver run, is the bucket's.
func AdviseUpload(err error) error {
	if !errors.Is(err, daybook.ErrBucket) {
		return err
	}
	return Advise(err, "Nothing is lost: what was not uploaded is still on this disk, for `archive` or the next writer to upload.")
}

type archiveResult struct {
	daybook.ArchiveReport
	rewrite bool
	codec   string
	after   statusResult
}

func (r archiveResult) WriteText(w io.Writer) {
	switch {
	case r.rewrite:
		fmt.Fprintf(w, "Archived %s. Every archive on this disk is now %s.\n", Plural(r.Archived, "segment"), r.codec)
	case r.Archived == 0:
		fmt.Fprintln(w, "Archived nothing. `status` says what holds each safe point.")
	default:
		fmt.Fprintf(w, "Archived %s.\n", Plural(r.Archived, "segment"))
	}
	if r.Uploaded+r.Evicted > 0 {
		fmt.Fprintf(w, "Uploaded %s, and took %s off this disk.\n", Plural(r.Uploaded, "archive"), Count(r.Evicted))
	}
	if r.after.Encryption != nil {
		fmt.Fprintln(w, strings.Join(describeEncryption(r.after), "\n"))
	}
}
