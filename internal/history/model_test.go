package history_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/logtest"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
	"github.com/daybook/daybook/internal/wal"
)

// sizes favours the small, and the edges of a segment, a batch and each codec's block.
var sizes = rapid.Custom(func(t *rapid.T) int {
	edges := []int{0, 0, 0, 0, 0, 0, 100, 100, 100, 1000, 1000, wal.MinSegmentSize - 160, wal.MinSegmentSize, segment.BatchBytes, 256 << 10, 1 << 20}
	return max(0, rapid.SampledFrom(edges).Draw(t, "edge")+rapid.IntRange(-40, 40).Draw(t, "off"))
})

func TestLogBehavesLikeASlice(t *testing.T) {
	if testing.Short() {
		t.Skip("large, and not concurrent")
	}
	rapid.Check(t, func(t *rapid.T) {
		disk := simfs.New(rapid.Uint64().Draw(t, "seed"))
		files := logtest.LogIn(disk.Start(), "/").Folder.Files
		files.Prefix, files.Origin = 8*rapid.IntRange(0, 2).Draw(t, "prefix"), rapid.Uint64Range(0, 1).Draw(t, "origin")
		l := logtest.Open(files)
		segmentSize := rapid.SampledFrom([]int64{wal.MinSegmentSize, 100 << 10, 3 << 20})
		w := logtest.OpenWriter(l, segmentSize.Draw(t, "segment size"))
		var model [][]byte
		synced, total := 0, 0
		budget := rapid.SampledFrom([]int{0, 0, 100 << 10, 400 << 10, 1500 << 10}).Draw(t, "bytes of large records")
		seq := func() uint64 { return l.Origin + rapid.Uint64Range(0, uint64(len(model))+2).Draw(t, "seq") }
		wantFrom := func(from uint64) {
			want := model[min(int(from-l.Origin), len(model)):]
			if got, err := logtest.ReadFrom(l, from); err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("from seq %d there are %d records and the error %v, want %d others", from, len(got), err, len(want))
			}
		}

		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				var records []byte
				for _, size := range rapid.SliceOfN(sizes, 0, 8).Draw(t, "sizes") {
					if total += size; total > budget {
						size %= 4500 // to keep the test quick
					}
					model = append(model, logtest.DataOf(uint64(total+len(model)), l.Prefix+size))
					records = append(segment.AppendLength(records, size), model[len(model)-1]...)
				}
				must.Do(w.Append(records))
			},
			"sync": func(*rapid.T) { must.Do(w.Sync()); synced = len(model) },
			"read": func(*rapid.T) { wantFrom(seq()) },
			"archive": func(t *rapid.T) {
				logtest.ArchiveThrough(l, codec.All[rapid.IntRange(0, len(codec.All)-1).Draw(t, "codec")], seq())
			},
			"reopen": func(t *rapid.T) {
				must.Do(w.Close())
				w, synced = logtest.OpenWriter(l, segmentSize.Draw(t, "segment size")), len(model)
			},
			"lose power": func(t *rapid.T) {
				disk.PowerCut(simfs.LoseSome)
				files.FS = disk.Start()
				l = logtest.Open(files)
				kept := int(must.Get(l.Tail(context.Background())).Next - l.Origin)
				if kept < synced || kept > len(model) {
					t.Fatalf("%d of %d records were synced, and %d are left", synced, len(model), kept)
				}
				from := seq()
				model, synced = model[:kept], kept
				wantFrom(from)
				w = logtest.OpenWriter(l, segmentSize.Draw(t, "segment size"))
			},
		})
		wantFrom(l.Origin)
		if verified, surveyed := logtest.DamageIn(l); len(verified)+len(surveyed) > 0 {
			t.Fatalf("verifying found %v, and surveying %v", verified, surveyed)
		}
	})
}
