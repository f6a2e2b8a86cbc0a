package exchange

import (
	"iter"
	"math"
)

// A rank is a price turned so that lower is better on either side of a book.
type rank int64

// anyRank is the limit of a market order: no level is worse.
const anyRank rank = math.MaxInt64

func rankOf(side Side, price Decimal) rank {
	if side == Buy {
		return rank(-price)
	}
	return rank(price)
}

func (r rank) price() Decimal { return Decimal(max(r, -r)) }

func (r rank) side() Side {
	if r < 0 {
		return Buy
	}
	return Sell
}

// A level is the queue of orders at one price, and a node in the AVL tree of its
// side of the book.
type level struct {
	rank          rank
	better, worse ref // children
	// qty is open at this level, and subtreeQty here and in all descendants.
	qty, subtreeQty Total
	head, tail      ref // orders
	book            ref
	height          int8
}

// A levelForest holds the trees of all books. Its methods take a tree's root, and
// those that can change the root return the new one.
//
// A sorted slice is quicker on a typical book, but a client could make each order
// move a million levels. Here every operation is logarithmic.
type levelForest struct{ slab[level] }

// best returns the level of the lowest rank, or zero.
func (f *levelForest) best(root ref) ref {
	for f.get(root).better != 0 {
		root = f.get(root).better
	}
	return root
}

// inOrder yields the levels from best to worst.
func (f *levelForest) inOrder(root ref) iter.Seq[*level] {
	return func(yield func(*level) bool) { f.walk(root, yield) }
}

func (f *levelForest) walk(root ref, yield func(*level) bool) bool {
	l := f.get(root)
	return root == 0 || (f.walk(l.better, yield) && yield(l) && f.walk(l.worse, yield))
}

// qtyThrough returns what is open at limit and at all better ranks.
func (f *levelForest) qtyThrough(root ref, limit rank) (sum Total) {
	for root != 0 {
		l := f.get(root)
		if l.rank > limit {
			root = l.better
			continue
		}
		sum = sum.plus(f.get(l.better).subtreeQty).plus(l.qty)
		root = l.worse
	}
	return sum
}

// addQty adds delta, which may be negative, at rank r and in the sums above it. It
// returns the level, or zero if the caller has yet to insert one that holds delta.
func (f *levelForest) addQty(root ref, r rank, delta Decimal) ref {
	wide := delta.total()
	for root != 0 {
		l := f.at(root)
		l.subtreeQty = l.subtreeQty.plus(wide)
		if r == l.rank {
			l.qty = l.qty.plus(wide)
			break
		}
		root = l.worse
		if r < l.rank {
			root = l.better
		}
	}
	return root
}

// insert adds a level whose rank is not in the tree.
func (f *levelForest) insert(root, added ref) ref {
	switch l := f.at(root); {
	case root == 0:
		return f.refresh(added)
	case f.get(added).rank < l.rank:
		l.better = f.insert(l.better, added)
	default:
		l.worse = f.insert(l.worse, added)
	}
	return f.balance(root)
}

// remove unlinks the level of rank r, which must be in the tree.
func (f *levelForest) remove(root ref, r rank) ref {
	switch l := f.at(root); {
	case r < l.rank:
		l.better = f.remove(l.better, r)
	case r > l.rank:
		l.worse = f.remove(l.worse, r)
	case l.better == 0:
		return l.worse
	case l.worse == 0:
		return l.better
	default:
		// The successor is relinked, not copied, because orders refer to it.
		root = f.best(l.worse)
		successor := f.at(root)
		successor.worse = f.remove(l.worse, successor.rank)
		successor.better = l.better
	}
	return f.balance(root)
}

// balance mends a node whose subtrees differ in height by at most two.
func (f *levelForest) balance(root ref) ref {
	l := f.at(root)
	switch better, worse := f.get(l.better), f.get(l.worse); better.height - worse.height {
	case 2:
		if f.get(better.worse).height > f.get(better.better).height {
			l.better = f.liftWorse(l.better)
		}
		return f.liftBetter(root)
	case -2:
		if f.get(worse.better).height > f.get(worse.worse).height {
			l.worse = f.liftBetter(l.worse)
		}
		return f.liftWorse(root)
	}
	return f.refresh(root)
}

func (f *levelForest) liftBetter(root ref) ref {
	child := f.at(root).better
	f.at(root).better = f.at(child).worse
	f.at(child).worse = f.refresh(root)
	return f.refresh(child)
}

func (f *levelForest) liftWorse(root ref) ref {
	child := f.at(root).worse
	f.at(root).worse = f.at(child).better
	f.at(child).better = f.refresh(root)
	return f.refresh(child)
}

// refresh works out a node's height and sum from those of its children.
func (f *levelForest) refresh(r ref) ref {
	l := f.at(r)
	better, worse := f.get(l.better), f.get(l.worse)
	l.height = 1 + max(better.height, worse.height)
	l.subtreeQty = l.qty.plus(better.subtreeQty).plus(worse.subtreeQty)
	return r
}
