package store_test

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// tornLog is two unsynced batches after a power cut, which has kept both headers and lost
// a sector of the first record.
func tornLog() (*simfs.Disk, *store.Log) {
	disk := simfs.New(0)
	l := logIn(disk.Start(), "/")
	w := openWriter(l, 8<<10)
	appendSized(w, 1, 2000)
	appendSized(w, 1, 2000)
	f := must(l.FS.OpenWrite(l.File(store.Copy{First: 1})))
	must(f.WriteAt(make([]byte, simfs.SectorSize), simfs.SectorSize))
	check(f.Sync())
	return disk, l
}

func TestSeekDoesNotPassOverATornBatch(t *testing.T) {
	_, l := tornLog()
	if got := must(readFrom(l, 2)); len(got) > 0 || must(l.Tail(t.Context())).Next != 1 {
		t.Fatalf("a reader got %d records that recovery cuts off", len(got))
	}
}

func TestTailIsFoundBesideAWriterThatKeepsEndingSegments(t *testing.T) {
	for ends := range 8 {
		disk := simfs.New(0)
		writer, reader := logIn(disk.Start(), "/"), logIn(disk.Start(), "/")
		w := openWriter(writer, store.MinSegmentSize)
		appendSized(w, 1, 3000)
		left := ends
		disk.SetHook(func(op simfs.Op) simfs.Fault {
			if op.Process == reader.FS && op.Kind == simfs.Open && strings.HasSuffix(op.Path, ".log") && left > 0 {
				left--
				appendSized(w, 1, 3000)
				archiveAll(writer, codec.All[0])
			}
			return simfs.None
		})
		if tail, err := reader.Tail(t.Context()); err != nil || tail.Lost != nil || tail.Next != uint64(ends)+2 {
			t.Fatalf("after %d ends the tail is %+v, %v", ends, tail, err)
		}
	}
}

func TestEmptiedLastSegmentAfterASealIsReportedByEveryReader(t *testing.T) {
	l := logIn(simfs.New(0).Start(), "/")
	w := openWriter(l, store.MinSegmentSize)
	appendSized(w, 2, 3000)
	check(w.Close())
	name := l.File(store.Copy{First: 2})
	must(l.FS.Create(name))

	verified, surveyed := damageIn(l)
	_, err := readFrom(l, 1)
	if len(verified) != 1 || len(surveyed) != 1 || !store.IsDamage(err) || !strings.HasPrefix(err.Error(), name) {
		t.Fatalf("verifying found %v, surveying %v and reading %v", verified, surveyed, err)
	}
	if must(l.Tail(t.Context())).Lost == nil {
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
		l := logIn(disks[i].Start(), "/")
		w := openWriter(l, store.MinSegmentSize)
		for range records / 2 {
			appendSized(w, 2, 500)
		}
		if check(w.Close()); i > 0 {
			archiveAll(l, codec.All[i-1])
		}
		for _, offset := range []uint16{0, 33, segment.HeaderSize, segment.HeaderSize + 8, 1000, 2100, 5000} {
			f.Add(uint8(i), offset%2 == 0, offset, []byte{1, 0, 0, 0}, false)
			f.Add(uint8(i), offset%2 == 1, offset, []byte{}, true)
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, last bool, offset uint16, patch []byte, cut bool) {
		disk := disks[int(kind)%len(disks)].Clone(0)
		l := logIn(disk.Start(), "/")
		list := must(l.List())
		if last {
			list = list[1:]
		}
		file := must(l.FS.OpenWrite(l.File(list[0].Copies[0])))
		if must(file.WriteAt(patch, int64(offset))); cut {
			check(file.Truncate(int64(offset) + int64(len(patch))))
		}

		got, err := readFrom(l, 1)
		for i, record := range got {
			if string(record) != string(dataOf(uint64(i+1), 500)) {
				t.Fatalf("record %d is not what was written", i+1)
			}
		}
		if err == nil && len(got) < records && !last {
			t.Fatalf("%d records passed for the whole log", len(got))
		}
		if verified, _ := damageIn(l); err != nil && len(verified) == 0 {
			t.Fatalf("verifying found nothing, and reading %v", err)
		}
	})
}

func TestACachedListingDoesNotLoseTheSuccessorOfAnUntrimmedSeal(t *testing.T) {
	disk := simfs.New(0)
	writer, reader := logIn(disk.Start(), "/"), logIn(disk.Start(), "/")
	reader.Cache = &store.Cache{ReadOnly: true}
	w := openWriter(writer, store.MinSegmentSize)
	appendSized(w, 1, 3000)
	must(reader.Tail(t.Context()))
	var tail *store.Tail
	disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind == simfs.Truncate {
			tail = must(reader.Tail(t.Context()))
		}
		return simfs.None
	})
	appendSized(w, 1, 3000)
	if tail.Lost != nil || tail.Next != 2 {
		t.Fatalf("the tail is %+v", tail)
	}
}
