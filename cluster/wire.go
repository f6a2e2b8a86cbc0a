package cluster

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/record"
	"github.com/daybook/daybook/internal/segment"
)

// A request and its answer are varints, and byte strings with a varint before them. A later release may add
// to the end of either.

// maxForwarded is the most inputs that a batch within the journal's limit can have.
const maxForwarded = 64 << 20 / (segment.LengthSize + record.InputPrefix)

var errMalformed = errors.New("a peer's message is malformed")

func appendRequest(cluster segment.ID, r daybook.Request) []byte {
	size := 32 + len(r.Caller) + len(r.Key)
	for _, in := range r.Inputs {
		size += 20 + len(in.Data)
	}
	b := protowire.AppendString(protowire.AppendString(append(make([]byte, 0, size), cluster[:]...), r.Caller), r.Key)
	b = protowire.AppendVarint(b, uint64(len(r.Inputs)))
	for _, in := range r.Inputs {
		// Seconds since the zero Time, so that the leader can tell a time that it must refuse.
		b = protowire.AppendVarint(protowire.AppendVarint(b, uint64(in.Time.Unix()-zeroUnix)), uint64(in.Time.Nanosecond()))
		b = protowire.AppendBytes(b, in.Data)
	}
	return b
}

var zeroUnix = time.Time{}.Unix()

func parseRequest(b []byte) (daybook.Request, error) {
	d := decoder{rest: b}
	r := daybook.Request{Caller: string(d.bytes()), Key: string(d.bytes())}
	count := d.count(3)
	if count > maxForwarded {
		return r, errMalformed
	}
	r.Inputs = make([]daybook.Input, count)
	for i := range r.Inputs {
		r.Inputs[i] = daybook.Input{Time: time.Unix(int64(d.number())+zeroUnix, int64(d.number())).UTC(), Data: d.bytes()}
	}
	return r, d.err
}

func appendAnswer(a answer) []byte {
	size := 32
	for _, r := range a.Results {
		size += 32
		for _, e := range r.Events {
			size += 4 + len(e.Data)
		}
	}
	b := protowire.AppendVarint(protowire.AppendVarint(append(make([]byte, 0, size), succeeded), a.After.Input), a.After.Event)
	for _, r := range a.Results {
		b = protowire.AppendVarint(protowire.AppendVarint(b, r.Seq), uint64(r.Time.UnixNano()))
		b = protowire.AppendVarint(protowire.AppendVarint(b, protowire.EncodeBool(r.Repeat)), uint64(len(r.Events)))
		for i, e := range r.Events {
			if i == 0 {
				b = protowire.AppendVarint(b, e.Seq)
			}
			b = protowire.AppendBytes(b, e.Data)
		}
	}
	return b
}

// parseAnswer takes what follows the status, for a request of some inputs.
func parseAnswer(b []byte, inputs int) (a answer, _ error) {
	d := decoder{rest: b}
	a.After.Input, a.After.Event = d.number(), d.number()
	a.Results = make([]daybook.Result, inputs)
	for i := range a.Results {
		r := &a.Results[i]
		r.Seq, r.Time, r.Repeat = d.number(), record.Time(int64(d.number())), d.number() != 0
		count := d.count(1)
		if count == 0 {
			continue
		}
		first := d.number()
		r.Events = make([]daybook.Event, count)
		for k := range r.Events {
			r.Events[k] = daybook.Event{Seq: first + uint64(k), Input: r.Seq, Time: r.Time, Last: k == count-1, Data: d.bytes()}
		}
	}
	if d.err != nil {
		return answer{}, d.err
	}
	return a, nil
}

// A decoder gives zero values after its first error.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) advance(n int) {
	if n < 0 {
		d.rest, d.err = nil, errMalformed
		return
	}
	d.rest = d.rest[n:]
}

func (d *decoder) number() uint64 {
	v, n := protowire.ConsumeVarint(d.rest)
	d.advance(n)
	return v
}

func (d *decoder) bytes() []byte {
	v, n := protowire.ConsumeBytes(d.rest)
	d.advance(n)
	return slices.Clip(v)
}

// count reads the length of a list whose items have at least some bytes each.
func (d *decoder) count(each int) int {
	n := d.number()
	if n > uint64(len(d.rest)/each) {
		d.advance(-1)
		return 0
	}
	return int(n)
}
