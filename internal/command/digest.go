package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook"
)

func newDigest(app *App) *cobra.Command {
	var at uint64
	cmd := &cobra.Command{
		Use:   "digest",
		Short: "Print a hash of history, to keep elsewhere as evidence",
		Long: `Print the journal's id, a count of inputs, and a hash of those inputs and their events. Keep that
where the journal's operators cannot change it. verify --against and check --against then prove
that history still begins with exactly those inputs. It reads all of history, and may run beside
a writer. With --url it asks a running service, which answers at once.`,
		Args: Args(),
	}
	flags := cmd.Flags()
	flags.Var(value[uint64]{&at, "SEQ", func(text string) (uint64, error) { return parseNumber[uint64](text, 0, math.MaxInt64) }},
		"at", "the last input to cover (default: the last of all)")
	server := addServerFlags(flags, "", "ask the service at this `URL`, and read no folder")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var d daybook.Digest
		switch ctx := cmd.Context(); {
		case server.url != "" && flags.Changed("at"):
			return Usagef("a service gives only its current digest: for --at, name its folder or its bucket with --dir")
		case server.url != "":
			d, err = servedDigest(ctx, server)
		case flags.Changed("at"):
			d, err = hashHistory(ctx, app, &at)
		default:
			d, err = hashHistory(ctx, app, nil)
		}
		if errors.Is(err, daybook.ErrEventsPending) {
			return Advise(err, pendingAdvice)
		} else if err != nil {
			return err
		}
		return app.Print(digestResult{d})
	}
	return AllowBucket(cmd)
}

const pendingAdvice = "Ask the running service with --url, or try again after its next event or snapshot."

func hashHistory(ctx context.Context, app *App, at *uint64) (daybook.Digest, error) {
	reader, err := app.OpenReader(ctx)
	if err != nil {
		return daybook.Digest{}, err
	}
	defer app.Progress("hashing", 0).End()
	if at != nil {
		return reader.DigestAt(ctx, *at)
	}
	last, err := reader.LastInput(ctx)
	if err != nil {
		return daybook.Digest{}, err
	}
	d, err := reader.Digest(ctx)
	if err == nil && d.Inputs < last {
		app.Logger.Warn(fmt.Sprintf("the digest leaves out the last %s, whose events may not have been written yet. %s", Plural(last-d.Inputs, "input"), pendingAdvice))
	}
	return d, err
}

func servedDigest(ctx context.Context, server *runningServer) (daybook.Digest, error) {
	body, err := server.call(ctx, request{method: http.MethodGet, path: "/v1/digest"})
	if err != nil {
		return daybook.Digest{}, err
	}
	digests, err := daybook.ParseDigests(body)
	if err != nil {
		return daybook.Digest{}, fmt.Errorf("%s does not answer as a Daybook service does: %.200q", server.url, body)
	}
	return digests[0], nil
}

type digestResult struct{ daybook.Digest }

func (r digestResult) WriteText(w io.Writer) { fmt.Fprintln(w, r.Digest) }
