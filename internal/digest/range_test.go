package digest

import (
	"bytes"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/daybook/daybook/internal/tests/must"
)

func leafAt(i uint64) Hash { return Hash(tlog.RecordHash(le.AppendUint64(nil, i))) }

func rangeOf(begin, end uint64) Range {
	r := EmptyAt(begin)
	for i := begin; i < end; i++ {
		r.Append(leafAt(i))
	}
	return r
}

func TestTheRootIsThatOfGosChecksumDatabaseHoweverTheLeavesAreCut(t *testing.T) {
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for n := uint64(1); n <= 40; n++ {
		stored = append(stored, must.Get(tlog.StoredHashesForRecordHash(int64(n-1), tlog.Hash(leafAt(n-1)), reader))...)
		want := Hash(must.Get(tlog.TreeHash(int64(n), reader)))
		for a := range n + 1 {
			for b := a; b <= n; b++ {
				whole, rest := rangeOf(0, a), must.Get(ParseRange(rangeOf(a, b).Marshal()))
				must.Do(rest.Merge(rangeOf(b, n)))
				must.Do(whole.Merge(rest))
				if got, ok := whole.Root(); !ok || got != want {
					t.Fatalf("%d leaves, cut at %d and %d, have the root %x, want %x", n, a, b, got, want)
				}
			}
		}
	}
}

func TestOnlyNeighboursMergeAndOnlyAWholeTreeHasARoot(t *testing.T) {
	r := rangeOf(1, 5)
	if _, ok := r.Root(); ok {
		t.Error("a range without leaf 0 has a root")
	}
	if r.Merge(rangeOf(6, 8)) == nil || r.Merge(rangeOf(4, 8)) == nil {
		t.Error("a gap or an overlap was merged")
	}
}

func FuzzParseRange(f *testing.F) {
	f.Add(rangeOf(0, 7).Marshal())
	f.Add(rangeOf(3, 21).Marshal())
	f.Fuzz(func(t *testing.T, b []byte) {
		r, err := ParseRange(b)
		if err != nil {
			return
		}
		if !bytes.Equal(r.Marshal(), b) {
			t.Fatalf("%x is written back as %x", b, r.Marshal())
		}
		r.Append(Hash{})
		r.Root()
	})
}
