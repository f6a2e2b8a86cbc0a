// Package digest sums up a journal's history in one hash: the root of an RFC 6962 tree with a leaf for each input.
//
// A [Range] is the part of that tree over some leaves, and a [Hasher] makes the leaves from the two logs. A [Digest]
// is what an auditor keeps.
package digest

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

var le = binary.LittleEndian

// A Hash is that of a leaf, or of a node above leaves.
type Hash [sha256.Size]byte

// RFC 6962 begins what it hashes with one of these, so that no leaf can pass for a node.
const (
	leafPrefix = 0
	nodePrefix = 1
)

func nodeHash(left, right *Hash) Hash {
	var b [1 + 2*sha256.Size]byte
	b[0] = nodePrefix
	copy(b[1:], left[:])
	copy(b[1+sha256.Size:], right[:])
	return sha256.Sum256(b[:])
}

// A Range stands for the leaves from Begin up to, but not including, End. It holds only the roots of the largest
// whole subtrees among them, which are at most two for each level. The zero value is empty, and begins at leaf 0.
//
// Copies share memory, so one that is to be kept while the other grows must be a [Range.Clone].
type Range struct {
	begin, end uint64
	roots      []Hash
}

// EmptyAt returns a range whose first leaf will be begin.
func EmptyAt(begin uint64) Range { return Range{begin: begin, end: begin} }

// Begin returns the first leaf's index, which is its input's seq.
func (r Range) Begin() uint64 { return r.begin }

// End returns the index of the leaf that comes next.
func (r Range) End() uint64 { return r.end }

// Clone returns a copy that shares nothing.
func (r Range) Clone() Range { return Range{r.begin, r.end, slices.Clone(r.roots)} }

// Append adds a leaf.
func (r *Range) Append(leaf Hash) { r.appendSubtree(leaf, 1) }

// appendSubtree adds the root of size leaves, which is a power of two that divides r.end.
func (r *Range) appendSubtree(root Hash, size uint64) {
	start := r.end
	r.end += size
	// A right child joins its sibling, if the range has all of that.
	for ; start&size != 0 && start-size >= r.begin; start, size = start-size, 2*size {
		last := len(r.roots) - 1
		root, r.roots = nodeHash(&r.roots[last], &root), r.roots[:last]
	}
	r.roots = append(r.roots, root)
}

// subtreeAt returns the size of the largest whole subtree that begins at start and does not pass end.
func subtreeAt(start, end uint64) uint64 {
	return 1 << min(bits.TrailingZeros64(start), bits.Len64(end-start)-1)
}

// Merge adds the range that begins where r ends.
func (r *Range) Merge(next Range) error {
	if next.begin != r.end {
		return fmt.Errorf("the hashes of the inputs from %d on cannot follow those before %d", next.begin, r.end)
	}
	for _, root := range next.roots {
		r.appendSubtree(root, subtreeAt(r.end, next.end))
	}
	return nil
}

// Root returns the root of the tree that has just these leaves. ok is false unless they begin with leaf 0.
func (r Range) Root() (root Hash, ok bool) {
	if r.begin != 0 || r.end == 0 {
		return Hash{}, false
	}
	root = r.roots[len(r.roots)-1]
	for i := len(r.roots) - 2; i >= 0; i-- {
		root = nodeHash(&r.roots[i], &root)
	}
	return root, true
}

const boundsSize = 16

// Marshal returns Begin and End, in 8 bytes each, and then the roots from left to right.
func (r Range) Marshal() []byte {
	b := le.AppendUint64(le.AppendUint64(nil, r.begin), r.end)
	for _, root := range r.roots {
		b = append(b, root[:]...)
	}
	return b
}

var errRange = errors.New("its hashes do not fit the inputs that it names")

// ParseRange reads exactly what [Range.Marshal] gives.
func ParseRange(b []byte) (Range, error) {
	if len(b) < boundsSize {
		return Range{}, errRange
	}
	r := Range{begin: le.Uint64(b), end: le.Uint64(b[8:])}
	if r.begin > r.end || r.end > math.MaxInt64 {
		return Range{}, errRange
	}
	b = b[boundsSize:]
	for at := r.begin; at < r.end; at += subtreeAt(at, r.end) {
		if len(b) < sha256.Size {
			return Range{}, errRange
		}
		r.roots, b = append(r.roots, Hash(b)), b[sha256.Size:]
	}
	if len(b) > 0 {
		return Range{}, errRange
	}
	return r, nil
}
