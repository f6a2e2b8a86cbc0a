package client

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/daybook/daybook"
)

const maxKeySize = 255

// Submit applies one input once, and returns its events when it is durable. The result has
// Repeat set if an earlier attempt had applied it.
//
// If an attempt may have been applied and no later one succeeds, the error is an
// [*UnknownOutcomeError], whatever the later ones were told. Any other error means that this
// call applied nothing.
func (c *Client) Submit(ctx context.Context, input []byte) (daybook.Result, error) {
	return c.SubmitOnce(ctx, rand.Text(), input)
}

// SubmitOnce is [Client.Submit] with the caller's own idempotency key, such as an invoice's
// number, so that the call may be repeated even by another process. A key has up to 255
// printable ASCII characters, and must not be empty.
//
// A repeat gets the first answer for as long as the journal remembers the key, which by default
// is for the next million keys. The same key with another input gives [daybook.ErrKeyReused].
// An error says nothing about earlier calls with the key.
func (c *Client) SubmitOnce(ctx context.Context, key string, input []byte) (daybook.Result, error) {
	// The transport may still be reading the body after a call has been abandoned.
	results, err := c.submit(ctx, request{path: "v1/inputs", key: key, body: slices.Clone(input)}, func(resp *http.Response) ([]daybook.Result, *failure) {
		var one answer
		if f := decode(resp, &one); f != nil {
			return nil, f
		}
		return toResults(resp, []answer{one}, 1)
	})
	if err != nil {
		return daybook.Result{}, err
	}
	return results[0], nil
}

// SubmitBatch is [Client.SubmitOnce] for up to 10,000 inputs, of about 17 MiB in all. They are
// applied in order, and share one key and one fsync. If one is refused, none is applied. If a
// crash keeps only the first few, the retry applies the rest. If key is empty, the client makes one up.
func (c *Client) SubmitBatch(ctx context.Context, key string, inputs [][]byte) ([]daybook.Result, error) {
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%w: the batch is empty", daybook.ErrInvalid)
	}
	if key == "" {
		key = rand.Text()
	}
	body := []byte{'['}
	for _, input := range inputs {
		body = append(base64.StdEncoding.AppendEncode(append(body, `{"base64":"`...), input), `"},`...)
	}
	body[len(body)-1] = ']'
	return c.submit(ctx, request{path: "v1/inputs/batch", key: key, body: body}, func(resp *http.Response) ([]daybook.Result, *failure) {
		var answers []answer
		if f := decode(resp, &answers); f != nil {
			return nil, f
		}
		return toResults(resp, answers, len(inputs))
	})
}

func (c *Client) submit(ctx context.Context, r request, read func(*http.Response) ([]daybook.Result, *failure)) (results []daybook.Result, err error) {
	if err := checkKey(r.key); err != nil {
		return nil, err
	}
	mayBeApplied := false
	err = c.retry(ctx, func() *failure {
		f := c.send(ctx, r, func(resp *http.Response) (f *failure) {
			results, f = read(resp)
			return f
		})
		mayBeApplied = mayBeApplied || f != nil && !f.notApplied
		return f
	})
	if err != nil && mayBeApplied {
		return nil, &UnknownOutcomeError{Key: r.key, Cause: err}
	}
	return results, err
}

// Recall returns the results of the call that this client's account made with a key, and
// applies nothing. It gives [daybook.ErrUnknownKey] if the journal has not seen the key, or has
// forgotten it. A request that is still on its way may yet be applied after that. A batch has
// fewer results than inputs if a crash kept only the first few.
func (c *Client) Recall(ctx context.Context, key string) (results []daybook.Result, err error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	err = c.retry(ctx, func() *failure {
		return c.send(ctx, request{path: "v1/inputs", query: url.Values{"key": {key}}}, func(resp *http.Response) (f *failure) {
			var answers []answer
			if f := decode(resp, &answers); f != nil {
				return f
			}
			results, f = toResults(resp, answers, max(len(answers), 1))
			return f
		})
	})
	for i := range results {
		results[i].Repeat = true
	}
	return results, err
}

func checkKey(key string) error {
	if key == "" || len(key) > maxKeySize || !printableASCII(key) {
		return fmt.Errorf("%w: the key %.80q is not 1 to %d printable ASCII characters", daybook.ErrInvalid, key, maxKeySize)
	}
	return nil
}

// An answer is what the service says of one input.
type answer struct {
	Seq    uint64     `json:"seq"`
	Time   time.Time  `json:"time"`
	Events []rawEvent `json:"events"`
}

// A rawEvent is a [daybook.Event] as the service sends it.
type rawEvent struct {
	Seq   uint64    `json:"seq"`
	Input uint64    `json:"input"`
	Time  time.Time `json:"time"`
	Last  bool      `json:"last"`
	Data  []byte    `json:"base64"`
}

// decode reads a JSON answer, and tells one that was cut short from one that is wrong.
func decode[T any](resp *http.Response, into *T) *failure {
	var errRead error
	err := json.NewDecoder(readerFunc(func(p []byte) (n int, _ error) {
		n, errRead = resp.Body.Read(p)
		return n, errRead
	})).Decode(into)
	switch {
	case err == nil:
		_, _ = io.CopyN(io.Discard, resp.Body, 64) // reaching the end lets the connection be used again
		return nil
	case errors.Is(err, errRead), errors.Is(err, io.ErrUnexpectedEOF):
		return broken(err)
	}
	return malformed(err)
}

func toResults(resp *http.Response, answers []answer, want int) ([]daybook.Result, *failure) {
	if len(answers) != want {
		return nil, malformed(fmt.Errorf("it has %d results for %d inputs", len(answers), want))
	}
	results := make([]daybook.Result, len(answers))
	for i, a := range answers {
		if a.Seq == 0 {
			return nil, malformed(errors.New("it has no seq"))
		}
		results[i] = daybook.Result{Seq: a.Seq, Time: a.Time, Repeat: resp.Header.Get("Idempotent-Replayed") == "true"}
		for _, e := range a.Events {
			results[i].Events = append(results[i].Events, daybook.Event(e))
		}
	}
	return results, nil
}
