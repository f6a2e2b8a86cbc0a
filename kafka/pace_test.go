package kafka

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestPublisherLimitsInputsOnlyWhileKafkaWorks(t *testing.T) {
	r := newRig(t)
	must.Succeed(r, r.journal.Close())
	r.journal = must.Get(daybook.Open(t.Context(), r.dir, definition, daybook.Options{MaxBacklog: 1 << 20, Logger: r.opts.Logger}))
	r.reader = r.journal.Reader()
	for range 30 { // one round each
		r.submit("k:" + strings.Repeat("x", roundSize/2))
	}
	var limited atomic.Bool
	r.cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		if behind := r.journal.WriterStatus().Behind; len(behind) == 1 && behind[0].Of == "reader:kafka" {
			limited.Store(true)
		}
		time.Sleep(50 * time.Millisecond) // a slow broker
		return nil, nil, false
	})
	p := r.start()
	r.await("the publisher to limit inputs", limited.Load)
	r.failProduce(kerr.NotEnoughReplicas)
	r.submit("k:last")
	r.await("a failure", func() bool { return p.Failure() != nil })
	must.Equal(r, "the backlogs that limit inputs", len(r.journal.WriterStatus().Behind), 0)
	r.stop(p)
}
