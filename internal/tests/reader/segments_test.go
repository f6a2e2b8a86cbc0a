package reader

import (
	"iter"
	"slices"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func allSegments(segments iter.Seq2[daybook.Segment, error]) (all []daybook.Segment) {
	for s, err := range segments {
		all = append(all, must.Get(s, err))
	}
	return all
}

func TestSegmentsAreGivenOneAtATime(t *testing.T) {
	t.Parallel()
	fixture.InBubble(t, func(t *testing.T) {
		disk, b := simfs.New(0), fixture.NewBucket()
		opts := fixture.SimOptions(disk.Start())
		opts.Remote = b.Remote()
		opts.Remote.KeepLocal = new(int64(10 << 10))
		j := fixture.OpenChain(t, fixture.SimDir, opts)
		fixture.SubmitThrough(j, 2000)
		must.Get(j.Snapshot(t.Context()))
		must.Get(j.Archive(t.Context()))
		fixture.SubmitThrough(j, 2200)

		for _, r := range []*daybook.Reader{j.Reader(), must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, disk.Start())))} {
			inputs, events := allSegments(r.InputSegments(t.Context())), allSegments(r.EventSegments(t.Context()))
			s := fixture.StatusOf(r)
			if s.Input.Remote.Segments == 0 || !slices.Equal(inputs, s.Input.Segments) || !slices.Equal(events, s.Events.Segments) {
				t.Fatalf("the segments are\n%v\n%v\nand the status is\n%+v", inputs, events, s)
			}
			// A caller that dawdles holds up no other, and may stop early.
			for _, err := range r.EventSegments(t.Context()) {
				must.Do(err)
				must.Equal(t, "the last input", fixture.StatusOf(r).Input.LastSeq, 2200)
				break
			}
		}
	})
}
