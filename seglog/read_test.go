package seglog

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

func TestPagesOfRecordsDoNotListTheFolder(t *testing.T) {
	disk := simfs.New(0)
	l := must.Get(Open("/log", vfs.With(Options{SegmentSize: 4 << 10, Logger: slog.New(slog.DiscardHandler)}, disk.Start())))
	defer l.Close()
	for range 100 {
		must.Get(l.Append(make([]byte, 1000)))
	}
	must.Get(l.Archive(t.Context(), 50))
	var listings atomic.Int64
	disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind == simfs.List {
			listings.Add(1)
		}
		return simfs.None
	})
	for from := uint64(1); from <= 100; from++ {
		for record, err := range l.Records(t.Context(), from) {
			if err != nil || record.Seq != from {
				t.Fatalf("the page from %d begins with %d, %v", from, record.Seq, err)
			}
			break
		}
	}
	if n := listings.Load(); n > 2 {
		t.Fatalf("100 pages took %d listings", n)
	}
}
