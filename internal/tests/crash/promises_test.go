package crash

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
)

// noCursor stands for a cursor that does not exist.
const noCursor = math.MaxUint64

// promised are what the users of a journal on a simulated disk have been told. No
// fault may take any of it back.
type promised struct {
	mu sync.Mutex

	created bool
	// offered says of each input made so far, by its number, whether it may be in the
	// journal. One that was refused may not.
	offered []bool
	// inputs and events hold, by seq, each one that anybody was given.
	inputs map[uint64]seenInput
	events map[uint64]seenEvent
	// snapshot is the input seq of the newest snapshot that was said to be durable.
	snapshot uint64
	// cursors holds the last confirmed seq of each, and those that were tried since.
	cursors map[string][]uint64

	// syncsFail frees readers in other processes from standing by the inputs that they
	// give. Once the writer has been told of a failed fsync, Linux tells no later opener.
	syncsFail bool
	// stray says that a file from outside, which may be torn, lies in the archive.
	stray bool
	// share is the writer's SnapshotShare. It is off in the scenarios that leave syncs out, since those of an
	// archived snapshot would stand in for some of them.
	share int
	// bucket, if there is one, is here so that it is cloned with the disk.
	bucket *fixture.Bucket
}

type seenInput struct {
	nanos int64
	data  string
}

type seenEvent struct {
	seenInput
	input uint64
	last  bool
}

func newPromised() *promised {
	return &promised{share: -1, inputs: map[uint64]seenInput{}, events: map[uint64]seenEvent{}, cursors: map[string][]uint64{}}
}

func (p *promised) Clone() *promised {
	p.mu.Lock()
	defer p.mu.Unlock()
	var bucket *fixture.Bucket
	if p.bucket != nil {
		bucket = p.bucket.Clone()
	}
	return &promised{
		share:  p.share,
		bucket: bucket, created: p.created, offered: slices.Clone(p.offered), inputs: maps.Clone(p.inputs), events: maps.Clone(p.events),
		snapshot: p.snapshot, cursors: maps.Clone(p.cursors), syncsFail: p.syncsFail, stray: p.stray,
	}
}

// remote keeps no archive local, if there is a bucket. Any other location is empty.
func (p *promised) remote() daybook.Remote {
	if p.bucket == nil {
		return daybook.Remote{}
	}
	remote := p.bucket.Remote()
	remote.Connect = func(at daybook.Location) (daybook.Bucket, error) {
		if at != remote.Location {
			return fixture.NewBucket(), nil
		}
		return p.bucket, nil
	}
	return remote
}

func (p *promised) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// seen counts the inputs and events that have been given to anybody.
func (p *promised) seen() daybook.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	return daybook.Position{Input: uint64(len(p.inputs)), Event: uint64(len(p.events))}
}

// offer makes an input unlike any other, so a seq that is lost and used again shows.
// Many span sectors, and about six fill a segment of either log.
func (p *promised) offer() (number int, in daybook.Input) {
	p.mu.Lock()
	defer p.mu.Unlock()
	number, p.offered = len(p.offered), append(p.offered, true)
	kind := []string{"echo", "3333", "echo", "echo", "0000", "echo"}[number%6]
	return number, daybook.Input{Data: fmt.Appendf(nil, "%s%08d%s", kind, number, fixture.Filler[number%100:][:number*619%1400])}
}

func numberOfOffer(data []byte) (number int) {
	for _, digit := range data[4:12] {
		number = 10*number + int(digit-'0')
	}
	return number
}

// submit gives j some new inputs, and notes what it says of them.
func (p *promised) submit(ctx context.Context, j *daybook.Journal, count int) error {
	time.Sleep(time.Microsecond) // so that the simulated clock gives these inputs a time of their own
	numbers, inputs := make([]int, count), make([]daybook.Input, count)
	for i := range inputs {
		numbers[i], inputs[i] = p.offer()
	}
	results, err := j.SubmitBatch(ctx, inputs)
	if err != nil && !errors.Is(err, daybook.ErrUnknownOutcome) {
		for _, number := range numbers {
			p.update(func() { p.offered[number] = false })
		}
	}
	for i, result := range results {
		err = errors.Join(err, p.sawInput(daybook.Input{Seq: result.Seq, Time: result.Time, Data: inputs[i].Data}))
		for _, e := range result.Events {
			err = errors.Join(err, p.sawEvent(e))
		}
	}
	return err
}

// errBroken marks a broken promise, which no fault excuses.
var errBroken = errors.New("a promise is broken")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errBroken, fmt.Sprintf(format, args...))
}

func (p *promised) sawInput(in daybook.Input) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := seenInput{nanos: in.Time.UnixNano(), data: string(in.Data)}
	if before, ok := p.inputs[in.Seq]; ok && before != now {
		return broken("input %d was %.12q and is now %.12q", in.Seq, before.data, now.data)
	}
	p.inputs[in.Seq] = now
	return nil
}

func (p *promised) sawEvent(e daybook.Event) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := seenEvent{seenInput: seenInput{nanos: e.Time.UnixNano(), data: string(e.Data)}, input: e.Input, last: e.Last}
	if before, ok := p.events[e.Seq]; ok && before != now {
		return broken("event %d was %.24q of input %d and is now %.24q of input %d", e.Seq, before.data, before.input, now.data, now.input)
	}
	p.events[e.Seq] = now
	return nil
}

func (p *promised) takeSnapshot(ctx context.Context, j *daybook.Journal) error {
	s, err := j.Snapshot(ctx)
	if err == nil {
		p.update(func() { p.snapshot = max(p.snapshot, s.InputSeq) })
	}
	return err
}

// moveCursor sets a cursor, or drops it for noCursor. Each has one owner.
func (p *promised) moveCursor(ctx context.Context, r *daybook.Reader, name string, seq uint64) (err error) {
	p.update(func() {
		if p.cursors[name] == nil {
			p.cursors[name] = []uint64{noCursor}
		}
		p.cursors[name] = append(slices.Clip(p.cursors[name]), seq)
	})
	if seq == noCursor {
		err = r.DropCursor(ctx, name)
	} else {
		err = r.SetCursor(ctx, name, seq)
	}
	if err == nil {
		p.update(func() { p.cursors[name] = []uint64{seq} })
	}
	return err
}

// A reader is a reader, and whether it is the writer's own or another process's.
type reader struct {
	*daybook.Reader
	inWriter bool
}

// readHistory reads both logs through r, which makes them promises too. It checks that
// every promised input is there, once and in its place.
func (p *promised) readHistory(ctx context.Context, r reader) (last daybook.Position, _ error) {
	before := p.Clone()
	for e, err := range r.Events(ctx, 1) {
		if last.Event++; err == nil && e.Seq != last.Event {
			err = broken("event %d came in the place of %d", e.Seq, last.Event)
		}
		if err != nil {
			return last, err
		}
		if err := p.sawEvent(e); err != nil {
			return last, err
		}
	}
	witness, met := p, map[int]bool{}
	if before.syncsFail && !r.inWriter {
		witness = before.Clone()
	}
	for in, err := range r.Inputs(ctx, 1) {
		if err != nil {
			return last, err
		}
		number := numberOfOffer(in.Data)
		if last.Input++; in.Seq != last.Input || met[number] || number < len(before.offered) && !before.offered[number] {
			return last, broken("input %d, %.12q, is out of place, repeated or one that was refused", in.Seq, in.Data)
		}
		met[number] = true
		if err := witness.sawInput(in); err != nil {
			return last, err
		}
	}
	for seq := range before.inputs {
		if seq > last.Input {
			return last, broken("input %d is gone: the last is %d", seq, last.Input)
		}
	}
	for seq, e := range before.events {
		if e.input > last.Input {
			return last, broken("event %d was seen, and its input %d is gone", seq, e.input)
		}
	}
	return last, nil
}

// checkStatus compares the snapshots and cursors with the promises. Nobody may be
// moving a cursor.
func (p *promised) checkStatus(s daybook.Status) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.snapshot > 0 && (len(s.Snapshots) == 0 || s.Snapshots[len(s.Snapshots)-1].InputSeq < p.snapshot) {
		return broken("the snapshot at input %d is gone, and no newer one stands: there are %v", p.snapshot, s.Snapshots)
	}
	for name, allowed := range p.cursors {
		seq, exists := s.Cursors[name]
		if !exists {
			seq = noCursor
		}
		if !slices.Contains(allowed, seq) {
			return broken("the cursor %s is at %d, and not one of %d", name, seq, allowed)
		}
	}
	return nil
}
