package history_test

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/logtest"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
	"github.com/daybook/daybook/internal/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSeekDoesNotPassOverATornBatch(t *testing.T) {
	_, l := logtest.TornLog()
	if got := must.Get(logtest.ReadFrom(l, 2)); len(got) > 0 || must.Get(l.Tail(t.Context())).Next != 1 {
		t.Fatalf("a reader got %d records that recovery cuts off", len(got))
	}
}

func TestTailIsFoundBesideAWriterThatKeepsEndingSegments(t *testing.T) {
	for ends := range 8 {
		disk := simfs.New(0)
		writer, reader := logtest.LogIn(disk.Start(), "/"), logtest.LogIn(disk.Start(), "/")
		w := logtest.OpenWriter(writer, wal.MinSegmentSize)
		logtest.AppendSized(w, 1, 3000)
		left := ends
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Process == reader.Folder.FS && op.Kind == simfs.Open && strings.HasSuffix(op.Path, ".log") && left > 0 {
				left--
				logtest.AppendSized(w, 1, 3000)
				logtest.ArchiveAll(writer, codec.All[0])
			}
			return simfs.None
		})
		if tail, err := reader.Tail(t.Context()); err != nil || tail.Lost != nil || tail.Next != uint64(ends)+2 {
			t.Fatalf("after %d ends the tail is %+v, %v", ends, tail, err)
		}
	}
}

func TestEmptiedLastSegmentAfterASealIsReportedByEveryReader(t *testing.T) {
	l := logtest.LogIn(simfs.New(0).Start(), "/")
	w := logtest.OpenWriter(l, wal.MinSegmentSize)
	logtest.AppendSized(w, 2, 3000)
	must.Do(w.Close())
	name := l.File(history.Copy{First: 2})
	must.Get(l.Folder.FS.Create(name))

	verified, surveyed := logtest.DamageIn(l)
	_, err := logtest.ReadFrom(l, 1)
	if len(verified) != 1 || len(surveyed) != 1 || !segment.IsDamage(err) || !strings.HasPrefix(err.Error(), name) {
		t.Fatalf("verifying found %v, surveying %v and reading %v", verified, surveyed, err)
	}
	if must.Get(l.Tail(t.Context())).Lost == nil {
		t.Fatal("the tail has lost nothing")
	}
}

// FuzzSegment damages a segment, live or archived. Readers may give only records that
// were written, and verifying must find whatever stops them.
func FuzzSegment(f *testing.F) {
	const records = 12
	disks := make([]*simfs.Disk, 1+len(codec.All))
	for i := range disks {
		disks[i] = simfs.New(0)
		l := logtest.LogIn(disks[i].Start(), "/")
		w := logtest.OpenWriter(l, wal.MinSegmentSize)
		for range records / 2 {
			logtest.AppendSized(w, 2, 500)
		}
		if must.Do(w.Close()); i > 0 {
			logtest.ArchiveAll(l, codec.All[i-1])
		}
		for _, offset := range []uint16{0, 33, segment.HeaderSize, segment.HeaderSize + 8, 1000, 2100, 5000} {
			f.Add(uint8(i), offset%2 == 0, offset, []byte{1, 0, 0, 0}, false)
			f.Add(uint8(i), offset%2 == 1, offset, []byte{}, true)
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, last bool, offset uint16, patch []byte, cut bool) {
		disk := disks[int(kind)%len(disks)].Clone(0)
		l := logtest.LogIn(disk.Start(), "/")
		list := must.Get(l.Source.List())
		if last {
			list = list[1:]
		}
		file := must.Get(l.Folder.FS.OpenWrite(l.File(list[0].Copies[0])))
		if must.Get(file.WriteAt(patch, int64(offset))); cut {
			must.Do(file.Truncate(int64(offset) + int64(len(patch))))
		}

		got, err := logtest.ReadFrom(l, 1)
		for i, record := range got {
			if string(record) != string(logtest.DataOf(uint64(i+1), 500)) {
				t.Fatalf("record %d is not what was written", i+1)
			}
		}
		if err == nil && len(got) < records && !last {
			t.Fatalf("%d records passed for the whole log", len(got))
		}
		if verified, _ := logtest.DamageIn(l); err != nil && len(verified) == 0 {
			t.Fatalf("verifying found nothing, and reading %v", err)
		}
	})
}

func TestACachedListingDoesNotLoseTheSuccessorOfAnUntrimmedSeal(t *testing.T) {
	disk := simfs.New(0)
	writer, reader := logtest.LogIn(disk.Start(), "/"), logtest.LogIn(disk.Start(), "/")
	reader = history.Open(reader.Folder, history.Config{Cache: history.ReaderCache(nil)})
	w := logtest.OpenWriter(writer, wal.MinSegmentSize)
	logtest.AppendSized(w, 1, 3000)
	must.Get(reader.Tail(t.Context()))
	var tail *wal.Tail
	disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind == simfs.Truncate {
			tail = must.Get(reader.Tail(t.Context()))
		}
		return simfs.None
	})
	logtest.AppendSized(w, 1, 3000)
	if tail.Lost != nil || tail.Next != 2 {
		t.Fatalf("the tail is %+v", tail)
	}
}
