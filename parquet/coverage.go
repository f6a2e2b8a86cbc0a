package parquet

import (
	"slices"

	"github.com/daybook/daybook/internal/span"
)

// A coverage lists spans all of whose records have been exported, newest last. It has several
// only if runs have had different bounds.
type coverage []span.Span

func (c coverage) has(r *record) bool {
	for _, s := range c {
		if s.Has(r.seq, r.nanos) {
			return true
		}
	}
	return false
}

// with returns c and s together.
func (c coverage) with(s span.Span) coverage {
	if s.IsEmpty() || slices.ContainsFunc(c, func(t span.Span) bool { return t.Intersect(s) == s }) {
		return c
	}
	for _, t := range c {
		if t.Since == s.Since && t.Until == s.Until && t.From <= s.To+1 && s.From <= t.To+1 {
			s.From, s.To = min(s.From, t.From), max(s.To, t.To)
		}
	}
	return append(slices.DeleteFunc(slices.Clone(c), func(t span.Span) bool { return s.Intersect(t) == t }), s)
}

// firstGap returns the first seq of s at which a record may be lacking.
func (c coverage) firstGap(s span.Span) uint64 {
	for {
		i := slices.IndexFunc(c, func(t span.Span) bool { return t.Has(s.From, s.Since) && t.Has(s.From, s.Until) })
		if i < 0 {
			return s.From
		}
		s.From = c[i].To + 1
	}
}

// within returns the part of c that lies in s.
func (c coverage) within(s span.Span) (part coverage) {
	for _, t := range c {
		t = t.Intersect(s)
		if !t.IsEmpty() {
			part = append(part, t)
		}
	}
	return part
}
