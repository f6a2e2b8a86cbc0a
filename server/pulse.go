package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
)

// pulsePatience is how long a pulse waits to read history. Its callers take a slow answer for a
// server that hangs, so it leaves what takes longer to the next one.
const pulsePatience = time.Second

type pulseRequest struct {
	Seen string `query:"seen" maxLength:"200" doc:"The position in the caller's last pulse."`
}

// A pulse is what a client that stays open has to know about the server.
type pulse struct {
	Operator  bool      `json:"operator"`
	Account   string    `json:"account,omitempty"`
	Time      time.Time `json:"time" doc:"By the server's clock."`
	Journal   string    `json:"journal"`
	Parent    string    `json:"parent,omitempty" doc:"The journal that this one forked from."`
	Refusing  string    `json:"refusing,omitempty" doc:"Why every input is refused now."`
	LastInput *uint64   `json:"last_input,omitempty" doc:"For a caller who may submit: the last durable input, unless a node cannot know it now."`
	KeyWindow int       `json:"key_window,omitempty" doc:"For the same: an idempotency key is remembered for at least so many inputs."`
	Position  string    `json:"position,omitempty" doc:"For a caller who may read events: the id of a recent one, as the stream gives it."`
	Fork      *fork     `json:"fork,omitempty" doc:"Set if seen is not in this history."`
}

// pulses keeps the newest id for each role, since an idle journal may have it only in a file.
type pulses struct {
	server                    *Server
	forOperators, forAccounts atomic.Pointer[eventID]
}

func (s *Server) addPulse() {
	route(s, accounts, nil, huma.Operation{
		OperationID: "get-pulse", Method: http.MethodGet, Path: "/v1/pulse",
		Summary: "Say whether inputs are taken, and whether the history has forked",
	}, (&pulses{server: s}).get)
}

func (p *pulses) get(ctx context.Context, c caller, in *pulseRequest) (pulse, error) {
	s := p.server
	if _, ok := parseEventID(in.Seen); !ok && in.Seen != "" {
		return pulse{}, Invalid("query.seen: %.80q is not the position of a pulse", in.Seen)
	}
	ctx, cancel := context.WithTimeout(ctx, pulsePatience)
	defer cancel()
	out := pulse{Operator: c.Operator, Account: c.Account, Journal: s.info.Journal, Parent: s.info.Parent, Refusing: s.refusal(ctx, c)}
	// A node that lags gives no position, which after another node's would pass for a rollback.
	durable, err := s.journal.Sync(ctx)
	if s.submitters().admits(c) && err == nil {
		out.LastInput, out.KeyWindow = &durable.Input, s.journal.WriterStatus().KeyWindow
	}
	if err != nil {
		out.Position = in.Seen
	} else if s.watchers().admits(c) {
		out.Position, out.Fork = p.advance(ctx, c, in.Seen, durable.Event)
	}
	out.Time = time.Now().UTC()
	return out, nil
}

// advance returns the id of the event last, and a fork if seen is not in the history before it. If it
// cannot tell yet, it gives seen back, so that the next pulse is asked the same.
func (p *pulses) advance(ctx context.Context, c caller, seen string, last uint64) (string, *fork) {
	position, err := p.positionOf(ctx, c, last)
	if err != nil || position == seen {
		return seen, nil
	}
	if seen == "" {
		return position, nil
	}
	_, err = p.server.streamStart(ctx, c, &streamRequest{LastEventID: seen})
	if refusal, ok := errors.AsType[*problem](err); ok && refusal.Fork != nil {
		return position, refusal.Fork
	}
	if _, damaged := errors.AsType[*daybook.DamageError](err); err != nil && !damaged {
		return seen, nil
	}
	return position, nil
}

func (p *pulses) positionOf(ctx context.Context, c caller, last uint64) (string, error) {
	newest := &p.forAccounts
	if c.Operator {
		newest = &p.forOperators
	}
	if id := newest.Load(); id != nil && id.Seq == last {
		return string(id.appendText(nil)), nil
	}
	if _, err := p.server.tail.CatchUp(ctx); err != nil {
		return "", err
	}
	id, err := p.server.idAt(ctx, c, last)
	if err != nil {
		return "", err
	}
	newest.Store(&id)
	return string(id.appendText(nil)), nil
}

// refusal says why every input would be refused now. Only an operator is told of the server's files.
func (s *Server) refusal(ctx context.Context, c caller) string {
	reason := s.journal.WriterStatus().Refusing
	lowDisk := strings.HasPrefix(reason, daybook.ErrLowDisk.Error())
	if s.standing != nil {
		if _, err := s.standing.get(); errors.Is(err, daybook.ErrNoMajority) {
			return daybook.ErrNoMajority.Error()
		}
		// A follower passes inputs on, whatever room it has itself.
		if lowDisk {
			status := s.opts.Node.Status(ctx)
			if status.Refusing == "" && !slices.ContainsFunc(status.Members, func(m cluster.Member) bool { return m.Role == cluster.Leader && m.LowDisk }) {
				return ""
			}
		}
	}
	switch {
	case reason == "" && s.checkNotStalled(s.journal.Durable().Input) != nil:
		return errStalled.Detail
	case reason == "" || c.Operator:
		return reason
	case lowDisk:
		return daybook.ErrLowDisk.Error()
	}
	return daybook.ErrStopped.Error()
}
