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
	// decoded says that the machine's decoder has been called already, and gave object or errDecode.
	decoded   bool
	object    []byte
	errDecode error
}

const (
	// progressEvery is the number of bytes of records between two reports of progress.
	progressEvery = 256 << 10
	// recordCost is what a record counts for besides its data.
	recordCost = 100
)

// read calls take with each record from a seq to the last wanted one. One that is not wanted may lack its data.
func (x *export) read(ctx context.Context, from uint64, take func(*record) error) error {
	if from > x.wanted.To {
		return nil
	}
	scan := x.scan
	if x.converter.fill == nil && x.converter.decode != nil {
		scan = x.scanAhead
	}
	unreported := progressEvery
	return scan(ctx, from, func(r *record) error {
		unreported += len(r.data) + recordCost
		if unreported >= progressEvery || r.seq == x.wanted.To {
			unreported = 0
			x.progress(from, r.seq)
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		return take(r)
	})
}

func (x *export) scan(ctx context.Context, from uint64, take func(*record) error) error {
	var r record
	if x.opts.Log == Events {
		for e, err := range x.reader.Events(ctx, from) {
			if err == nil {
				r.seq, r.input, r.nanos, r.data = e.Seq, e.Input, e.Time.UnixNano(), e.Data
				err = take(&r)
			}
			if err != nil || e.Seq == x.wanted.To {
				return err
			}
		}
		return nil
	}
	for in, err := range x.reader.Inputs(ctx, from) {
		if err == nil {
			r.seq, r.nanos, r.data = in.Seq, in.Time.UnixNano(), in.Data
			err = take(&r)
		}
		if err != nil || in.Seq == x.wanted.To {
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
