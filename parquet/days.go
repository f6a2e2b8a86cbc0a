package parquet

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"os"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/parquetfile"
	"github.com/daybook/daybook/internal/span"
)

const (
	// maxOpenDays bounds the files that are being written at once.
	maxOpenDays = 32
	// idleRecords is how many records of other days show that a day is over.
	idleRecords = 1 << 20
)

func (x *export) writeDays(ctx context.Context, dir string) error {
	f, err := x.openFolder(ctx, dir)
	if err != nil {
		return err
	}
	defer f.lock.Close()
	from := x.wanted
	from.From = f.index.Done.firstGap(x.wanted)
	if from.IsEmpty() {
		return nil
	}
	start, err := from.Start(ctx, x.reader, x.opts.Log == Events)
	for gap := from.From; err == nil && start != 0; gap = start {
		p := &pass{folder: f, gap: gap, start: start, evicted: map[day]bool{}}
		err = p.run(ctx)
		start = p.postponed
	}
	return err
}

// A pass reads the log once, and adds each wanted record to its day's file, unless that has it.
//
// Where times rise, one pass does it all. Where they jump among more days than can be open, opening a
// file again and again would copy it each time. So once a pass comes back to a day that it had
// to close, it opens no more files, and leaves the rest to another pass.
type pass struct {
	*folder
	// Every wanted record before gap is in its file, and those from there to start are too early.
	// seq is the last one read.
	gap, start, seq uint64
	// postponed is the first seq that is left to the next pass, and late the first whose time was too late.
	postponed, late uint64

	open    []*openDay
	evicted map[day]bool
	// buffered is the size of the rows of all open days.
	buffered int

	// These are about the day of the last wanted record: its times, what its file held, and its output if that is open.
	day     day
	times   span.Span
	held    coverage
	current *openDay
}

type openDay struct {
	*output
	day day
}

func (p *pass) run(ctx context.Context) error {
	defer func() {
		for _, o := range p.open {
			o.close()
		}
	}()
	p.seq = p.start - 1
	if err := p.read(ctx, p.start, func(r *record) error { return p.take(ctx, r) }); err != nil {
		return err
	}
	for len(p.open) > 0 {
		if err := p.publish(ctx, p.open[0]); err != nil {
			return err
		}
	}
	return p.saveProgress(ctx)
}

func (p *pass) take(ctx context.Context, r *record) error {
	p.seq = r.seq
	if !p.wanted.Has(r.seq, r.nanos) {
		if p.late == 0 && r.nanos > p.wanted.Until {
			p.late = r.seq
		}
		return nil
	}
	if !p.times.Has(r.seq, r.nanos) {
		p.turnTo(dayOf(time.Unix(0, r.nanos)))
	}
	if p.held.has(r) {
		return nil
	}
	if p.current == nil {
		if p.postponed != 0 || p.evicted[p.day] {
			p.postponed = cmp.Or(p.postponed, r.seq)
			return nil
		}
		if err := p.begin(ctx); err != nil {
			return err
		}
	}
	before := p.current.rows.Size()
	if err := p.add(p.current.output, r); err != nil {
		return err
	}
	p.buffered += p.current.rows.Size() - before
	if p.buffered < groupBytes {
		return nil
	}
	return p.flushAll(ctx)
}

func (p *pass) turnTo(d day) {
	p.day, p.times, p.current = d, d.span(), nil
	p.held = p.files[d].Holds.within(span.Span{From: p.seq, To: math.MaxUint64, Since: math.MinInt64, Until: math.MaxInt64})
	if i := slices.IndexFunc(p.open, func(o *openDay) bool { return o.day == d }); i >= 0 {
		p.current = p.open[i]
	}
}

// begin opens the current day, and closes the one that has been idle longest if there is no room.
func (p *pass) begin(ctx context.Context) error {
	if len(p.open) == maxOpenDays {
		oldest := slices.MinFunc(p.open, func(a, b *openDay) int { return cmp.Compare(a.last, b.last) })
		p.evicted[oldest.day] = true
		if err := p.publish(ctx, oldest); err != nil {
			return err
		}
	}
	old, exists := p.files[p.day]
	o, err := p.newOutput(p.path(p.day), old.info, exists)
	if err != nil {
		return err
	}
	p.current = &openDay{o, p.day}
	p.open = append(p.open, p.current)
	return nil
}

// flushAll writes the rows of all open days. It publishes the days that are over, so that a long
// export which is cut short keeps most of its work.
func (p *pass) flushAll(ctx context.Context) error {
	before := len(p.open)
	for _, o := range slices.Clone(p.open) {
		if err := p.flush(o.output); err != nil {
			return err
		}
		if o != p.current {
			o.rows = parquetfile.NewRows(p.columns) // only one day keeps its buffers
		}
		// A large file waits longer, since a straggler would have it copied.
		if p.postponed == 0 && p.seq-o.last > max(idleRecords, (p.files[o.day].Rows+o.records)/4) {
			if err := p.publish(ctx, o); err != nil {
				return err
			}
		}
	}
	p.buffered = 0
	if len(p.open) == before {
		return nil
	}
	return p.saveProgress(ctx)
}

func (p *pass) publish(ctx context.Context, o *openDay) (err error) {
	n := p.files[o.day].note
	n.Log, n.Day, n.Decoded = p.opts.Log, o.day, p.converter.decode != nil
	added := p.wanted.Intersect(o.day.span())
	added.To = o.last
	n.Holds, n.Rows, n.First = n.Holds.with(added), n.Rows+o.records, min(cmp.Or(n.First, o.first), o.first)
	if n.Last, err = p.checkpointAt(ctx, max(n.Last.Seq, o.last)); err != nil {
		return err
	}
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	p.buffered -= o.rows.Size()
	if err := p.finish(o.output, text); err != nil {
		return err
	}
	o.close()
	p.open = slices.DeleteFunc(p.open, func(other *openDay) bool { return other == o })
	info, err := os.Lstat(o.draft.path)
	p.files[o.day], p.index.Days[o.day] = dayFile{n, info}, n.summary
	return err
}

// saveProgress notes how far the published files have every wanted record.
func (p *pass) saveProgress(ctx context.Context) error {
	done := p.wanted
	done.To = min(p.seq, p.wanted.To, p.postponed-1) // 0 wraps round to no bound
	for _, o := range p.open {
		done.To = min(done.To, o.first-1)
	}
	// Up to the first record that was too late, a later bound would have changed nothing.
	unbounded := span.Span{From: p.gap, To: min(done.To, p.late-1), Since: done.Since, Until: math.MaxInt64}
	return p.saveIndex(ctx, unbounded, done)
}
