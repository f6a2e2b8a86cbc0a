package copies_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"reflect"
	"syscall"
	"testing"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/logtest"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
)

var firstArchive = history.Copy{First: 1, Codec: codec.Packed}

// packedLog has an archive of six blocks. Its records are noise, with so many bytes new in each.
func packedLog(t *testing.T, fresh int) (dir string, records [][]byte) {
	dir = t.TempDir()
	l := logtest.LogIn(vfs.OS, dir)
	w, random, record := logtest.OpenWriter(l, 3<<20), rand.NewChaCha8([32]byte{}), make([]byte, 30_000)
	_, _ = random.Read(record)
	for range 110 {
		_, _ = random.Read(record[:fresh])
		must.Do(w.Append(append(segment.AppendLength(nil, len(record)), record...)))
		records = append(records, bytes.Clone(record))
	}
	must.Do(w.Close())
	logtest.ArchiveAll(l, codec.Packed)
	return dir, records
}

// damagedCopy copies the log in dir, and changes a byte in some blocks of its archive.
func damagedCopy(t *testing.T, dir string, blocks ...int) history.Local {
	const preambleSize, frameSize = 16 + segment.HeaderSize, 28
	to := t.TempDir()
	must.Do(os.CopyFS(to, os.DirFS(dir)))
	l := logtest.LogIn(vfs.OS, to)
	path := l.Folder.Path(firstArchive)
	stored := must.Get(os.ReadFile(path))
	for _, block := range blocks {
		at := preambleSize
		for range block {
			at += frameSize + int(binary.LittleEndian.Uint32(stored[at:]))
		}
		stored[at+frameSize+1]++
	}
	must.Do(os.WriteFile(path, stored, 0o600))
	return l
}

func TestRepairTakesEachBlockFromTheCopyThatHasItSound(t *testing.T) {
	for name, fresh := range map[string]int{"blocks that stand alone": 30_000, "blocks that copy from the one before": 2} {
		t.Run(name, func(t *testing.T) {
			dir, want := packedLog(t, fresh)
			for _, blocks := range [][2][]int{{{1}, {4}}, {{0, 2, 4}, {1, 3, 5}}} {
				own, backup := damagedCopy(t, dir, blocks[0]...), damagedCopy(t, dir, blocks[1]...)
				found := must.Get(copies.Repair(t.Context(), own, backup.Log))
				if got, err := logtest.ReadFrom(own, 1); len(found.Holes) > 0 || !reflect.DeepEqual(got, want) {
					t.Errorf("damage in blocks %v leaves %d holes and %d records: %v", blocks, len(found.Holes), len(got), err)
				}
			}
		})
	}
}

func TestNarrowingAHoleInAnArchiveKeepsWhatLiesBeyondIt(t *testing.T) {
	dir, records := packedLog(t, 30_000)
	want := must.Get(copies.Assess(t.Context(), damagedCopy(t, dir, 3).Log)).Holes[0]
	own := damagedCopy(t, dir, 1, 3)
	hole := must.Get(copies.Repair(t.Context(), own, damagedCopy(t, dir, 3).Log)).Holes[0]
	narrowed, gains := hole.Narrowed()
	if !gains || narrowed.From != want.From || narrowed.Resume != want.Resume {
		t.Fatalf("the hole is from %d to %d, want from %d to %d", narrowed.From, narrowed.Resume, want.From, want.Resume)
	}
	must.Succeed(t, hole.Narrow(t.Context(), own))
	if got, err := logtest.ReadFrom(own, 1); !segment.IsDamage(err) || !reflect.DeepEqual(got, records[:want.From-1]) {
		t.Errorf("%d records come before the hole, want %d: %v", len(got), want.From-1, err)
	}
	must.Equal(t, "the end of the hole at the next repair", must.Get(copies.Assess(t.Context(), own.Log)).Holes[0].Resume, want.Resume)
	if got, err := logtest.ReadFrom(own, want.Resume); !reflect.DeepEqual(got, records[want.Resume-1:]) {
		t.Errorf("%d records come after the hole: %v", len(got), err)
	}
	found := must.Get(copies.Repair(t.Context(), own, damagedCopy(t, dir, 0, 1, 2, 4, 5).Log))
	if got, err := logtest.ReadFrom(own, 1); len(found.Holes) > 0 || !reflect.DeepEqual(got, records) {
		t.Errorf("a backup of the lost block leaves %d holes and %d records: %v", len(found.Holes), len(got), err)
	}
}

// Without the index of the log's own archive, nothing shows that a backup's batches belong to it.
func TestAHoleIsNotNarrowedOnABackupsWordAlone(t *testing.T) {
	dir, _ := packedLog(t, 30_000)
	own := damagedCopy(t, dir)
	must.Do(os.Truncate(own.Folder.Path(firstArchive), 700_000))
	hole := must.Get(copies.Assess(t.Context(), own.Log, damagedCopy(t, dir, 4).Log)).Holes[0]
	if narrowed, gains := hole.Narrowed(); gains {
		t.Errorf("the hole from %d is narrowed to %d", hole.From, narrowed.From)
	}
}

// A badSector is a disk on which no file can be read at one offset.
type badSector struct {
	vfs.FS
	at int64
}

type fileOnBadSector struct {
	vfs.File
	at int64
}

func (d badSector) Open(name string) (vfs.File, error) {
	f, err := d.FS.Open(name)
	return fileOnBadSector{f, d.at}, err
}

func (f fileOnBadSector) ReadAt(p []byte, offset int64) (int, error) {
	if offset <= f.at && f.at < offset+int64(len(p)) {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(p, offset)
}

func TestABackupStandsInForWhatTheDiskCannotReadBehindTheDamage(t *testing.T) {
	backup, dir := logtest.LogIn(vfs.OS, t.TempDir()), t.TempDir()
	w := logtest.OpenWriter(backup, 4<<20)
	for range 150 {
		must.Do(w.Append(append(segment.AppendLength(nil, 30_000), make([]byte, 30_000)...)))
	}
	must.Do(w.Close())
	must.Do(os.CopyFS(dir, os.DirFS(backup.Folder.Dir)))
	own := logtest.LogIn(badSector{vfs.OS, 3 << 20}, dir)
	path := own.Folder.Path(history.Copy{First: 1})
	stored := must.Get(os.ReadFile(path))
	stored[1000]++
	must.Do(os.WriteFile(path, stored, 0o600))
	found, err := copies.Assess(t.Context(), own.Log, backup.Log)
	must.Succeed(t, err)
	must.Equal(t, "the segments that can be merged", len(found.Merged), 1)
}

func TestAHoleInAnArchiveEndsWhereItCanBeReadAgain(t *testing.T) {
	dir, records := packedLog(t, 30_000)
	l := damagedCopy(t, dir, 1, 3)
	holes := must.Get(copies.Assess(t.Context(), l.Log)).Holes
	if len(holes) != 1 || holes[0].Resume == 0 {
		t.Fatalf("the holes are %+v", holes)
	}
	resume := holes[0].Resume
	if got, err := logtest.ReadFrom(l, resume); !reflect.DeepEqual(got, records[resume-1:]) {
		t.Errorf("reading from seq %d gives %d records: %v", resume, len(got), err)
	}
	if _, err := logtest.ReadFrom(l, resume-1); !segment.IsDamage(err) {
		t.Errorf("seq %d is said to be lost, and gives %v", resume-1, err)
	}
}
