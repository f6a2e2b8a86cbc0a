package timeline

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/daybook/daybook"
)

const (
	// maxSpans is how many a timeline gives of each log.
	maxSpans = 40
	// maxNeighbours is how many segments stand alone on each side of a mark.
	maxNeighbours = 12
	// maxUnfolded is how many spans gather during a walk before they are folded. It is well
	// above the number that stand alone around all the marks.
	maxUnfolded = 4096
	// missing is the place of a gap.
	missing = "missing"
)

// A Span is one segment, or several that follow one another.
type Span struct {
	FirstSeq    uint64 `json:"first_seq"`
	LastSeq     uint64 `json:"last_seq" doc:"Below first_seq if there is no record yet."`
	Where       string `json:"where" enum:"live,archive,remote,missing,mixed" doc:"missing is a gap, and has no segments. mixed only if the place changes too often to show."`
	Damaged     string `json:"damaged,omitempty" doc:"The file of a segment in it that is among the status's problems."`
	Segments    int    `json:"segments"`
	Bytes       int64  `json:"bytes"`
	StoredBytes int64  `json:"stored_bytes"`
}

// spansOf sums up a log in at most maxSpans. Segments stand alone where something is
// happening: at damage, at the safe point, at the end and at the marks, which come in order of
// importance. The quiet runs between them are folded as they go by, so a history of any
// length takes the same memory.
func spansOf(log daybook.LogStatus, first uint64, segments iter.Seq2[daybook.Segment, error], marks []uint64, problems []daybook.Problem) ([]Span, error) {
	damaged := map[string]bool{}
	for _, p := range problems {
		damaged[p.File] = true
	}
	marks = append([]uint64{log.SafePoint, log.LastSeq}, marks...)
	marks = marks[:min(len(marks), maxSpans)]
	spans := []Span{}
	// before is the last segment. The end of a damaged one is not known for sure.
	before := Span{LastSeq: first - 1}
	for s, err := range segments {
		if err != nil {
			return nil, err
		}
		if s.FirstSeq > log.LastSeq+1 {
			break // it was begun after the status was read
		}
		if len(spans) >= maxUnfolded {
			spans = foldBetween(spans, cutsOf(spans, marks, math.MaxInt))
		}
		// A gap that the status does not know of is a segment that has moved during the walk.
		if s.FirstSeq > before.LastSeq+1 && len(problems) > 0 && before.Damaged == "" {
			spans = append(spans, Span{FirstSeq: before.LastSeq + 1, LastSeq: s.FirstSeq - 1, Where: missing})
		}
		before = Span{
			FirstSeq: s.FirstSeq, LastSeq: min(s.LastSeq, log.LastSeq), // it may have records that are not yet durable
			Where: s.Where, Segments: 1, Bytes: s.Bytes, StoredBytes: s.StoredBytes,
		}
		if first > 1 {
			before.FirstSeq = max(s.FirstSeq, first) // it may begin with pruned records
		}
		if damaged[s.File] {
			before.Damaged = s.File
		}
		spans = append(spans, before)
	}
	return slices.Clone(foldBetween(spans, cutsOf(spans, marks, maxSpans))), nil
}

// cutsOf returns the indexes of the spans that are not to be joined to the one before, and
// at most limit of them.
func cutsOf(spans []Span, marks []uint64, limit int) []int {
	cuts := map[int]bool{}
	cut := func(i int) {
		if 0 <= i && i < len(spans) && len(cuts) < limit {
			cuts[i] = true
		}
	}
	cut(0)
	// Damage and gaps get up to a quarter of the cuts, the oldest first.
	for i := 0; i < len(spans) && len(cuts) < maxSpans/4; i++ {
		if spans[i].Damaged != "" || spans[i].Where == missing {
			cut(i)
			cut(i + 1)
		}
	}
	// Changes of place get up to half of the timeline's cuts, the newest first.
	for i := len(spans) - 1; i > 0 && len(cuts) < maxSpans/2; i-- {
		if spans[i].Where != spans[i-1].Where {
			cut(i)
		}
	}
	var marked []int
	for _, seq := range marks {
		marked = append(marked, max(sort.Search(len(spans), func(i int) bool { return spans[i].FirstSeq > seq })-1, 0))
	}
	for distance := range maxNeighbours + 1 {
		for _, i := range marked {
			cut(i - distance)
			cut(i + 1 + distance)
		}
	}
	return slices.Sorted(maps.Keys(cuts))
}

// foldBetween makes one span of those from each cut up to the next. It works in place.
func foldBetween(spans []Span, cuts []int) []Span {
	folded := spans[:0]
	for i, s := range spans {
		if len(cuts) > 0 && cuts[0] == i {
			folded, cuts = append(folded, s), cuts[1:]
			continue
		}
		sum := &folded[len(folded)-1]
		if s.Where != sum.Where {
			sum.Where = "mixed"
		}
		sum.Damaged = cmp.Or(sum.Damaged, s.Damaged)
		sum.LastSeq = s.LastSeq
		sum.Segments += s.Segments
		sum.Bytes += s.Bytes
		sum.StoredBytes += s.StoredBytes
	}
	return folded
}
