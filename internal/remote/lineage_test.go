package remote

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Copies of a log share its records up to a fork, and cut their segments anywhere.
func TestTraceKeepsToTheLogsOwnHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const end = 30
		g := lineage{limit: end, offered: map[span]bool{}}
		cut := func(history uint32, fork, end uint64) (spans []span) {
			at := func(seq uint64) junction {
				if seq <= fork {
					return junction{seq, uint32(seq)}
				}
				return junction{seq, history<<8 | uint32(seq)}
			}
			for first := uint64(0); first < end; first = spans[len(spans)-1].to.seq {
				spans = append(spans, span{at(first), at(min(first+rapid.Uint64Range(1, 8).Draw(t, "size"), end))})
			}
			return spans
		}
		for history := range rapid.Uint32Range(0, 3).Draw(t, "copies") {
			for _, s := range cut(history+1, rapid.Uint64Range(0, end).Draw(t, "fork"), rapid.Uint64Range(1, 40).Draw(t, "end")) {
				g.offered[s] = true
			}
		}
		for _, s := range cut(0, math.MaxUint64, end) {
			local := rapid.IntRange(0, 3).Draw(t, "local") == 0
			if local {
				g.local = append(g.local, s)
			}
			if !local || rapid.Bool().Draw(t, "uploaded") {
				g.offered[s] = true
			}
		}
		g.local = append(g.local, span{from: junction{end, end}})

		all := slices.Concat(g.trace(), g.local)
		slices.SortFunc(all, compareSpans)
		next := junction{}
		for _, s := range slices.Compact(all) {
			if s.from != next || uint64(s.to.crc) != s.to.seq {
				t.Fatalf("%v does not follow %v in the log's own history: %v", s, next, all)
			}
			next = s.to
		}
	})
}
