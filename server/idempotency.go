package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
)

const (
	keyHeader = "Idempotency-Key"
	// repeatHeader marks the first answer when it is given again.
	repeatHeader = "Idempotent-Replayed"

	keyDescription = "Makes the request safe to repeat: 1 to 255 bytes, quoted or bare. Each account has its own keys. " +
		"The journal remembers the newest of all accounts together, 1048576 by default."
)

// keyOf returns a request's idempotency key, or "" if it has none.
func keyOf(r *http.Request) (string, error) {
	values := r.Header[keyHeader]
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", Invalid("the header %s is given %d times: send it once", keyHeader, len(values))
	}
	key, ok := parseKey(values[0])
	if !ok {
		return "", Invalid("the %s %.80q is not a well-formed quoted string", keyHeader, values[0])
	}
	return key, checkKey(key)
}

func checkKey(key string) error {
	if key == "" || len(key) > maxKeyBytes {
		return Invalid("the idempotency key has %d bytes, and must have from 1 to %d", len(key), maxKeyBytes)
	}
	return nil
}

// parseKey reads a string of RFC 9651, whose parameters mean nothing here. Text that does not
// begin with a quote is the key as it stands.
func parseKey(text string) (_ string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		return text, true
	}
	key := make([]byte, 0, 64)
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			return string(key), i == len(text)-1 || text[i+1] == ';'
		case c != '\\':
			key = append(key, c)
		case strings.HasPrefix(text[i+1:], `"`), strings.HasPrefix(text[i+1:], `\`):
			i++
			key = append(key, text[i])
		default:
			return "", false
		}
	}
	return "", false
}

// setOutcome says what became of a request's inputs, unless that has been settled. One that has a key
// may be the repeat of an attempt that succeeded. So it is known not to be applied only if it has
// been refused for what it is, as that attempt would have been.
func (p *problem) setOutcome(r *http.Request) {
	keyed := len(r.Header[keyHeader]) > 0
	if p.Outcome == "" {
		p.Outcome = notApplied
		if keyed && (p.Retryable || p.Status == http.StatusUnauthorized) {
			p.Outcome = outcomeUnknown
		}
	}
	switch {
	case p.Outcome != outcomeUnknown || p.Status != http.StatusInternalServerError && p.Code != codeNoMajority && p.Code != codeLeaderLost:
	case keyed:
		p.Retryable = true
		p.Detail += ": send the request again with the same " + keyHeader
	default:
		p.Retryable = false
		p.Detail += ": look in the events, since only a request with an " + keyHeader + " is safe to send again"
	}
}

type recallRequest struct {
	Key     string `query:"key" required:"true" doc:"The idempotency key, without quotes."`
	Account string `query:"account" doc:"For an operator: the account that sent it. Otherwise it is the caller's own."`
	Form    form   `query:"form" enum:"raw" doc:"raw gives each event as a RawEvent."`
}

func (s *Server) addRecall() {
	rawRoute(s, s.submitters(), huma.Operation{
		OperationID: "recall-inputs", Method: http.MethodGet, Path: inputsPath,
		Summary:     "Look an idempotency key up, without applying anything",
		Description: "The answer has a result for each input of the request that had the key. An unknown key gives 404.",
		Responses:   s.responses(jsonType, manyOf(schemaOf[resultSchema](s))),
	}, func(ctx context.Context, w http.ResponseWriter, r *http.Request, c caller, in *recallRequest) error {
		results, err := s.recall(ctx, c, in)
		if err != nil {
			return err
		}
		// It stands for the memory of the results, as it does for those of a submission.
		if err := s.waiting.Take(c, len(results)); err != nil {
			return err
		}
		defer s.waiting.Give(c, len(results))
		if err := s.checkNotRevoked(r, c); err != nil {
			return err
		}
		s.answer(w, c, &submission{isArray: true, form: in.Form}, results)
		return nil
	})
}

func (s *Server) recall(ctx context.Context, c caller, in *recallRequest) ([]daybook.Result, error) {
	scope := c.Account
	if in.Account != "" {
		if !c.Operator && in.Account != c.Account {
			return nil, Forbidden("this key is for the account %q, and not %.40q", c.Account, in.Account)
		}
		scope = in.Account
	}
	if err := checkKey(in.Key); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.work)
	defer cancel()
	// The wait for a request that is still in flight must not hold a turn.
	if _, err := s.journal.HasKey(ctx, scope, in.Key); err != nil {
		return nil, err
	}
	if err := s.repeaters.Begin(ctx, c); err != nil {
		return nil, err
	}
	defer s.repeaters.End()
	return s.journal.Recall(ctx, scope, in.Key)
}
