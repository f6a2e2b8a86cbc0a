package daybook_test

import (
	"iter"
	"slices"
	"testing"

	. "github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func allSegments(segments iter.Seq2[Segment, error]) (all []Segment) {
	for s, err := range segments {
		all = append(all, must(s, err))
	}
	return all
}

func TestSegmentsAreGivenOneAtATime(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T) {
		disk, b := simfs.New(0), newMemBucket()
		opts := simOptions(disk.Start())
		opts.Remote = b.remote()
		opts.Remote.KeepLocal = new(int64(10 << 10))
		j := openChain(t, simDir, opts)
		submitThrough(j, 2000)
		must(j.Snapshot(t.Context()))
		must(j.Archive(t.Context()))
		submitThrough(j, 2200)

		for _, r := range []*Reader{j.Reader(), must(OpenReader(simDir, vfs.With(ReadOptions{}, disk.Start())))} {
			inputs, events := allSegments(r.InputSegments(t.Context())), allSegments(r.EventSegments(t.Context()))
			s := statusOf(r)
			if s.Input.Remote.Segments == 0 || !slices.Equal(inputs, s.Input.Segments) || !slices.Equal(events, s.Events.Segments) {
				t.Fatalf("the segments are\n%v\n%v\nand the status is\n%+v", inputs, events, s)
			}
			// A caller that dawdles holds up no other, and may stop early.
			for _, err := range r.EventSegments(t.Context()) {
				check(err)
				wantEqual(t, "the last input", statusOf(r).Input.LastSeq, 2200)
				break
			}
		}
	})
}
