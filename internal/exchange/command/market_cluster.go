package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/simulate"
	"github.com/daybook/daybook/internal/retry"
)

// marketGap is how long after a market's last command it still counts as running. It covers an election.
const marketGap = 5 * time.Second

// A logAudit tells from a cluster's log whether it holds real orders. A mark in one folder cannot, since the
// other nodes may have taken orders without a market while this one was away. An input is make-believe if a
// market could have sent it, or it came while one was running.
type logAudit struct {
	market *simulate.Recognizer
	// checked is the last input that has been found make-believe, and running the time of the market's last.
	checked uint64
	running time.Time
}

// check goes on from where it last came to, and refuses a journal whose orders a market must not touch.
func (a *logAudit) check(ctx context.Context, reader *daybook.Reader, dir string) error {
	info, err := reader.Info(ctx)
	if err != nil {
		return err
	}
	for input, err := range reader.Inputs(ctx, a.checked+1) {
		if err != nil {
			return fmt.Errorf("cannot tell whether the journal in %s holds real orders: %w", dir, err)
		}
		c, err := exchange.DecodeCommand(input.Data)
		switch fromMarket := a.market.Accepts(c); {
		case err != nil, input.Time.Before(info.Created):
			return a.refuse(input.Seq, dir)
		case fromMarket:
			a.running = input.Time
		case c.Type != exchange.Expire && input.Time.Sub(a.running) > marketGap:
			return a.refuse(input.Seq, dir)
		}
		a.checked = input.Seq
	}
	return nil
}

// refuse starts over, since the recognizer has seen an input that checked does not count.
func (a *logAudit) refuse(seq uint64, dir string) error {
	*a = newLogAudit()
	return realInputError(seq, dir)
}

func newLogAudit() logAudit { return logAudit{market: simulate.NewRecognizer()} }

// runAsLeader is [market.run] for one spell as a cluster's leader.
func (m *market) runAsLeader(leading context.Context, journal *daybook.Journal, dir string) error {
	for {
		err := m.audit.check(leading, journal.Reader(), dir)
		if err == nil {
			err = m.run(leading, journal)
		}
		// The market joins again from what the book holds, whatever became of its last commands.
		if !errors.Is(err, daybook.ErrNoMajority) && !errors.Is(err, daybook.ErrUnknownOutcome) || retry.Sleep(leading, marketBeat) != nil {
			return err
		}
	}
}
