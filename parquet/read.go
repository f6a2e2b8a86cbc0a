package parquet

import (
	"context"
	"math"

	"github.com/daybook/daybook"
)

// A record is an event, or an input, whose field input is then 0.
type record struct {
	seq, input uint64
	nanos      int64
	data       []byte
}

// progressEvery is the number of bytes of records between two reports of progress.
const progressEvery = 256 << 10

// read calls take with each record from a seq to the last wanted one, whatever its time.
func (x *export) read(ctx context.Context, from uint64, take func(*record) error) error {
	if from > x.wanted.To {
		return nil
	}
	var r record
	unreported := progressEvery
	step := func() (done bool, _ error) {
		done = r.seq == x.wanted.To
		unreported += len(r.data) + 16
		if unreported >= progressEvery || done {
			unreported = 0
			x.progress(from, r.seq)
			if err := ctx.Err(); err != nil {
				return true, err
			}
		}
		return done, take(&r)
	}
	if x.opts.Log == Events {
		for e, err := range x.reader.Events(ctx, from) {
			if err != nil {
				return err
			}
			r.seq, r.input, r.nanos, r.data = e.Seq, e.Input, e.Time.UnixNano(), e.Data
			if done, err := step(); done || err != nil {
				return err
			}
		}
		return nil
	}
	for in, err := range x.reader.Inputs(ctx, from) {
		if err != nil {
			return err
		}
		r.seq, r.nanos, r.data = in.Seq, in.Time.UnixNano(), in.Data
		if done, err := step(); done || err != nil {
			return err
		}
	}
	return nil
}

func (x *export) progress(from, seq uint64) {
	switch {
	case x.opts.Progress == nil:
	case x.wanted.To == math.MaxUint64:
		x.opts.Progress(seq-from+1, 0)
	default:
		x.opts.Progress(seq-from+1, x.wanted.To-from+1)
	}
}

func (x *export) checkpointAt(ctx context.Context, seq uint64) (daybook.Checkpoint, error) {
	if x.opts.Log == Events {
		return x.reader.CheckpointAt(ctx, seq)
	}
	return x.reader.InputCheckpointAt(ctx, seq)
}
