package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

const (
	keyedClients = 2 * symbolCount
	keyedLength  = 2 * roundLength
	// keyedPause keeps the load under 8,000 commands a second, so that the history stays quick to check.
	keyedPause = 20 * time.Millisecond
	// tryWait is how long a client waits for a node that may be frozen.
	tryWait = 2 * time.Second
)

// A keyedLoad is clients that go round the nodes. Each sends a request again with its key until it is answered, so at
// the end the journal must have exactly what they sent.
type keyedLoad struct {
	*load
	trio *trio
	// answers counts each client's, and resent the tries that reached a node and failed.
	answers [keyedClients]atomic.Int64
	resent  atomic.Int64
	// strict makes it a fault for any request to fail, even by a refused connection.
	strict atomic.Bool

	// before is the last input that is not the load's.
	before uint64
	// probes has the outcome that each probe was given, by its account.
	probes map[string]string
}

// startKeyedLoad is for a cluster that has that many inputs.
func startKeyedLoad(c *trio, inputs uint64) *keyedLoad {
	c.t.Helper()
	l := &keyedLoad{load: newLoad(c.t), trio: c, before: inputs + symbolCount, probes: map[string]string{}}
	for i := range symbolCount {
		l.submit(c.nodes[i%len(c.nodes)], fmt.Sprint("list", i), fmt.Sprintf(`{"type":"list","symbol":"S%d","tick":"1","lot":"1"}`, i))
	}
	for i := range keyedClients {
		l.running.Go(func() {
			for !l.stopping.Load() && c.t.Context().Err() == nil {
				if err := l.sendUntilAnswered(i); err != nil {
					l.failure.CompareAndSwap(nil, &err)
					return
				}
				time.Sleep(keyedPause)
			}
		})
	}
	c.t.Cleanup(l.running.Wait)
	return l
}

// A reply is an answer of any status.
type reply struct {
	status int
	body   []byte
}

func (r reply) get(path string) gjson.Result { return gjson.GetBytes(r.body, path) }
func (r reply) String() string               { return fmt.Sprintf("%d %s", r.status, bytes.TrimSpace(r.body)) }

func readReply(resp *http.Response, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, body}, err
}

// post sends commands once, with a key unless that is "".
func (n *node) post(ctx context.Context, key, body string) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url("/v1/commands"), strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if key != "" {
		req.Header.Set("Idempotency-Key", key)
		req.GetBody = nil // net/http would send it again by itself, and hide a failure
	}
	return readReply(web.Do(req))
}

// submit returns once a node has carried out a command of the test's own.
func (l *keyedLoad) submit(n *node, key, command string) (answer reply) {
	l.t.Helper()
	n.service.await("an answer to "+command, func() (err error) {
		if answer, err = n.post(l.t.Context(), key, command); err == nil && answer.status != http.StatusOK {
			err = errors.New(answer.String())
		}
		return err
	})
	if bytes.Contains(answer.body, []byte(`"rejected"`)) {
		l.t.Fatalf("%s got %v", command, answer)
	}
	return answer
}

func (l *keyedLoad) sendUntilAnswered(i int) error {
	c := &l.clients[i]
	key, body := fmt.Sprint(i, "-", c.sent), []byte{'['}
	for n := range uint64(keyedLength) {
		body = append(appendCommand(body, i, c.sent+n), ',')
	}
	body[len(body)-1] = ']'

	for turn := i + int(l.answers[i].Load()); l.t.Context().Err() == nil; turn++ {
		n, strict, wait := l.trio.nodes[turn%len(l.trio.nodes)], l.strict.Load(), tryWait
		if n.drained.Load() {
			continue
		}
		if strict {
			wait = patience
		}
		ctx, cancel := context.WithTimeout(l.t.Context(), wait)
		answer, err := n.post(ctx, key, string(body))
		cancel()
		switch {
		case err == nil && answer.status == http.StatusOK:
			return l.record(i, answer)
		case strict, err == nil && !answer.get("retryable").Bool():
			return errors.Join(fmt.Errorf("request %s to node %s got %v", key, n.name, answer), err)
		case !errors.Is(err, syscall.ECONNREFUSED):
			l.resent.Add(1)
		}
		time.Sleep(keyedPause)
	}
	return nil
}

func (l *keyedLoad) record(i int, answer reply) error {
	c, seqs := &l.clients[i], answer.get("#.seq").Array()
	if len(seqs) != keyedLength || bytes.Contains(answer.body, []byte(`"rejected"`)) {
		return fmt.Errorf("want %d commands to be carried out, got %v", keyedLength, answer)
	}
	for _, seq := range seqs {
		c.acks = append(c.acks, ack{seq: seq.Uint(), n: c.sent, client: i})
		c.sent++
	}
	l.acked.Add(keyedLength)
	l.answers[i].Add(1)
	return nil
}

// awaitAnswers returns once each client has had that many more. With two, it has begun and finished a request.
func (l *keyedLoad) awaitAnswers(count int64) {
	l.t.Helper()
	var goals [keyedClients]int64
	for i := range goals {
		goals[i] = l.answers[i].Load() + count
	}
	await(l.t, fmt.Sprintf("%d more answers for each client", count), func() error {
		l.t.Helper()
		l.wantNoFailure()
		for i, goal := range goals {
			if missing := goal - l.answers[i].Load(); missing > 0 {
				return fmt.Errorf("client %d lacks %d", i, missing)
			}
		}
		return nil
	})
}

// The outcomes of a probe. The last two are the service's words.
const applied, notApplied, unknown = "applied", "not_applied", "unknown"

// newProbe returns an order that rests, from an account of its own. The caller notes its outcome in probes.
func (l *keyedLoad) newProbe() (account, command string) {
	account = fmt.Sprint("probe", len(l.probes))
	return account, fmt.Sprintf(`{"type":"order","account":%q,"id":1,"symbol":"S0","side":"buy","price":"1","qty":"1"}`, account)
}

// wantExactlyOnce checks that a folder has each acknowledged command at its seq, each probe as its outcome said,
// and nothing else. The load must be stopped.
func (l *keyedLoad) wantExactlyOnce(j journal) {
	l.t.Helper()
	l.wantJournaled(j)
	var commands int64
	found := map[string]int{}
	j.cat(func(line []byte) {
		if account := gjson.GetBytes(line, "account").Str; l.probes[account] != "" {
			found[account]++
		} else {
			commands++
		}
	}, "input", "--from", fmt.Sprint(l.before+1))
	if commands != l.acked.Load() {
		l.t.Errorf("the clients sent %d commands, and %s has %d", l.acked.Load(), j.dir, commands)
	}
	for account, outcome := range l.probes {
		if n := found[account]; n > 1 || n == 0 && outcome == applied || n == 1 && outcome == notApplied {
			l.t.Errorf("the order of %s had the outcome %s, and %s has it %d times", account, outcome, j.dir, n)
		}
	}
}
