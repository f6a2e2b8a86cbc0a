package admin

import (
	"bytes"
	"crypto/rand"
	"math"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestJobsAreSizedForAStateThatHasShrunkSince(t *testing.T) {
	fsys := simfs.New(1).Start()
	must.Do(vfs.MakeDir(fsys, "/journal"))
	must.Do(vfs.MakeDir(fsys, "/journal/"+segment.ArchiveDir))
	store := archived.NewStore(fsys, "/journal", segment.ID{1}, nil)
	for input, size := range map[uint64]int{10: 100, 20: 50_000, 30: 100} {
		state := make([]byte, size)
		rand.Read(state)
		h := snapshot.Header{Point: snapshot.Point{Input: input}, Time: time.Unix(1, 0)}
		must.Get(store.Write(t.Context(), archived.WriterDraft, h, 0, bytes.NewReader(state), math.MaxInt64))
	}
	isLarge := func(from, to uint64) bool {
		return largestState(t.Context(), store, snapshot.Set{}, from, to) >= 50_000
	}
	must.Equal(t, "whether all of history has the large state", isLarge(0, 40), true)
	must.Equal(t, "whether a range that begins with it has", isLarge(20, 40), true)
	must.Equal(t, "whether a later range has", isLarge(30, 40), false)
	must.Equal(t, "whether an earlier range has", isLarge(0, 19), false)
}
