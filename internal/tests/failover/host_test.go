package failover

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"regexp"
	"sync"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

const (
	maxLag = 200 * time.Millisecond
	// A request takes between one and two times latency. Goroutines then seldom wake at the same
	// instant, so a seed gives nearly the same order of events each time.
	latency = 2 * time.Millisecond
)

// inBothModes runs a test for each place from which inputs can be answered.
func inBothModes(t *testing.T, test func(*testing.T, daybook.Ack)) {
	t.Run("AckDisk", func(t *testing.T) { test(t, daybook.AckDisk) })
	t.Run("AckBucket", func(t *testing.T) { test(t, daybook.AckBucket) })
}

// alsoEncrypted is inBothModes, and then one of them with encryption, whose key exchanges make a run several times slower.
func alsoEncrypted(t *testing.T, ack daybook.Ack, test func(*testing.T, daybook.Ack)) {
	inBothModes(t, test)
	keys = fixture.Keyring("host")
	defer func() { keys = nil }()
	t.Run("encrypted", func(t *testing.T) { test(t, ack) })
}

// keys are those of every host, while a test runs with encryption.
var keys daybook.Keyring

// simulated runs work on a simulated clock, with ids that come from the seed and the test's name. So
// a subtest does not make a journal with the id of one that its parent has made.
func simulated(t *testing.T, work func(*testing.T)) {
	cryptotest.SetGlobalRandom(t, sweep.Seed()+uint64(crc32.ChecksumIEEE([]byte(t.Name()))))
	fixture.InBubble(t, work)
}

// simulate does that in a subtest.
func simulate(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { simulated(t, test) })
}

// A request is one call of the bucket. Its kind is get, list, put, put-new or delete.
type request struct{ kind, key string }

func (r request) String() string { return r.kind + " " + r.key }

func (r request) writes() bool { return r.kind != "get" && r.kind != "list" }

// A network stands between a host and the bucket. deliver has the bucket serve the request, with
// body if it is an upload. It may be called late, or never.
type network func(r request, body []byte, deliver func(body []byte) error) error

func direct(_ request, body []byte, deliver func([]byte) error) error { return deliver(body) }

// A host is a machine with its own disk and its own way to a bucket that others may share.
type host struct {
	t       *testing.T
	name    string
	ack     daybook.Ack
	disk    *simfs.Disk
	bucket  *fixture.Bucket
	network network

	mu     sync.Mutex
	random *rand.Rand
	told   promises
}

func newHost(t *testing.T, name string, ack daybook.Ack, bucket *fixture.Bucket) *host {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(sweep.Seed(), name))
	random := rand.New(rand.NewChaCha8(seed))
	return &host{t: t, name: name, ack: ack, disk: simfs.New(random.Uint64()), bucket: bucket, network: direct, random: random}
}

func (h *host) remote() daybook.Remote {
	remote := h.bucket.Remote()
	remote.Connect = func(daybook.Location) (daybook.Bucket, error) { return h, nil }
	remote.MaxLag, remote.Ack, remote.Resume, remote.Keyring = maxLag, h.ack, true, keys
	return remote
}

// open starts a writer with the same options every time, as a container does.
func (h *host) open() (*daybook.Journal, error) {
	opts := fixture.SimOptions(h.disk.Start())
	opts.Remote = h.remote()
	j, err := daybook.Open(context.Background(), fixture.SimDir, fixture.ChainDef, opts)
	if err == nil {
		h.t.Cleanup(func() { j.Close() })
	}
	return j, err
}

// Logger keeps the retries of readers out of the tests' output.
func (*host) Logger() *slog.Logger { return slog.New(slog.DiscardHandler) }

func (h *host) send(ctx context.Context, r request, body []byte, deliver func([]byte) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	h.mu.Lock()
	delay := latency + time.Duration(h.random.Int64N(int64(latency)))
	h.mu.Unlock()
	time.Sleep(delay)
	return h.network(r, body, deliver)
}

func (h *host) upload(ctx context.Context, r request, body io.Reader, put func(context.Context, string, io.ReadSeeker, int64) error) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return h.send(ctx, r, data, func(data []byte) error { return put(ctx, r.key, bytes.NewReader(data), int64(len(data))) })
}

func (h *host) Put(ctx context.Context, key string, body io.ReadSeeker, _ int64) error {
	return h.upload(ctx, request{"put", key}, body, h.bucket.Put)
}

func (h *host) PutNew(ctx context.Context, key string, body io.ReadSeeker, _ int64) error {
	return h.upload(ctx, request{"put-new", key}, body, h.bucket.PutNew)
}

func (h *host) Delete(ctx context.Context, key string) error {
	return h.send(ctx, request{"delete", key}, nil, func([]byte) error { return h.bucket.Delete(ctx, key) })
}

func (h *host) Get(ctx context.Context, key string, offset, length int64) (body io.ReadCloser, _ error) {
	err := h.send(ctx, request{"get", key}, nil, func([]byte) (err error) {
		body, err = h.bucket.Get(ctx, key, offset, length)
		return err
	})
	return body, err
}

func (h *host) List(ctx context.Context, prefix string, found func(string, int64)) error {
	return h.send(ctx, request{"list", prefix}, nil, func([]byte) error { return h.bucket.List(ctx, prefix, found) })
}

var numbers = regexp.MustCompile(`[0-9a-f]{16,}|\d+`)

// orAll returns the size of a sample: quick, or no limit in a full run without encryption.
func orAll(quick int) int {
	if keys != nil {
		return sweep.Size(quick/2, 4*quick)
	}
	return sweep.Size(quick, math.MaxInt)
}

// sample returns the indexes of up to n steps to try. It spreads them over the kinds of step, so
// that the many alike do not crowd out the rare.
func sample[T fmt.Stringer](steps []T, n int) (picked []int) {
	var kinds []string
	byKind := map[string][]int{}
	random := rand.New(rand.NewPCG(sweep.Seed(), uint64(n)))
	for _, i := range random.Perm(len(steps)) {
		kind := numbers.ReplaceAllString(steps[i].String(), "N")
		if byKind[kind] == nil {
			kinds = append(kinds, kind)
		}
		byKind[kind] = append(byKind[kind], i)
	}
	n = min(n, len(steps))
	for round := 0; len(picked) < n; round++ {
		for _, kind := range kinds {
			if round < len(byKind[kind]) && len(picked) < n {
				picked = append(picked, byKind[kind][round])
			}
		}
	}
	return picked
}
