package commit

import (
	"crypto/sha256"
	"errors"
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/machine"
)

// Nothing tells beforehand which input will panic, so only refusing its caller can bound the rebuilds. A
// caller gets freeFailures, and is then paused after each. The pause is long enough that all
// offenders together keep the journal rebuilding for at most a tenth of the time. Once there are more
// than freeOffenders, as with a bug that everyone runs into, no failure is free.
const (
	freeFailures  = 3
	freeOffenders = 3
	minPause      = time.Second
	pauseFactor   = 10
	// forgiveAfter is the quiet after which a caller begins again with a clean record.
	forgiveAfter = 10 * time.Minute
	// maxQuarantined is how many failed inputs are remembered.
	maxQuarantined = 1000
)

// A quarantine remembers, until the process ends, the inputs that have failed and who sent them.
type quarantine struct {
	// current is nil before the first failure. It is replaced and never changed, so a caller
	// reads it without a lock.
	current  atomic.Pointer[quarantineList]
	changing sync.Mutex
}

type quarantineList struct {
	seed maphash.Seed
	// inputs is keyed by a quick hash, and order has its keys from the oldest on.
	inputs    map[uint64]quarantined
	order     []uint64
	offenders map[string]offender
}

type quarantined struct {
	// Failure has no data, which may be large.
	Failure
	sum [sha256.Size]byte
}

type offender struct {
	failures          int
	last, pausedUntil time.Time
}

func (l *quarantineList) find(data []byte) (Failure, bool) {
	q, found := l.inputs[maphash.Bytes(l.seed, data)]
	return q.Failure, found && q.sum == sha256.Sum256(data)
}

func (q *quarantine) change(edit func(*quarantineList)) {
	q.changing.Lock()
	defer q.changing.Unlock()
	l := quarantineList{seed: maphash.MakeSeed(), inputs: map[uint64]quarantined{}, offenders: map[string]offender{}}
	if old := q.current.Load(); old != nil {
		l = quarantineList{seed: old.seed, inputs: maps.Clone(old.inputs), order: old.order, offenders: maps.Clone(old.offenders)}
	}
	edit(&l)
	q.current.Store(&l)
}

func (q *quarantine) add(f Failure, now time.Time) {
	q.change(func(l *quarantineList) {
		// A timer's bytes are not the caller's, and may be those of anyone's harmless input.
		if _, timer := errors.AsType[*machine.TimerError](f.Cause); !timer {
			l.refuse(f)
		}
		maps.DeleteFunc(l.offenders, func(_ string, o offender) bool {
			return now.Sub(o.last) > forgiveAfter && now.Sub(o.pausedUntil) > forgiveAfter
		})
		o := l.offenders[f.Caller]
		o.failures, o.last = o.failures+1, now
		l.offenders[f.Caller] = o
		l.pause(f.Caller, minPause, now)
	})
}

func (l *quarantineList) refuse(f Failure) {
	hash, sum := maphash.Bytes(l.seed, f.Input.Data), sha256.Sum256(f.Input.Data)
	f.Input.Data = nil
	l.inputs[hash] = quarantined{Failure: f, sum: sum}
	l.order = append(l.order, hash)
	if len(l.order) > maxQuarantined {
		delete(l.inputs, l.order[0])
		l.order = l.order[1:]
	}
}

// pause does nothing if the caller's last failure was a free one.
func (l *quarantineList) pause(caller string, length time.Duration, now time.Time) {
	if o := l.offenders[caller]; o.failures > freeFailures || len(l.offenders) > freeOffenders {
		o.pausedUntil = now.Add(length)
		l.offenders[caller] = o
	}
}

// charge lengthens a caller's pause by what its failure has cost.
func (q *quarantine) charge(caller string, rebuild time.Duration, now time.Time) {
	q.change(func(l *quarantineList) {
		l.pause(caller, max(minPause, rebuild*pauseFactor*time.Duration(len(l.offenders))), now)
	})
}
