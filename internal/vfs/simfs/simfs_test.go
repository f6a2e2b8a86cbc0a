package simfs_test

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// sectors returns one sector full of each letter.
func sectors(letters string) (b []byte) {
	for _, c := range letters {
		b = append(b, strings.Repeat(string(c), simfs.SectorSize)...)
	}
	return b
}

// letters undoes sectors, with 0 for zeros and ? for a mixture.
func letters(content string) (s string) {
	for sector := range slices.Chunk([]byte(content), simfs.SectorSize) {
		switch {
		case len(slices.Compact(slices.Clone(sector))) > 1:
			s += "?"
		case sector[0] == 0:
			s += "0"
		default:
			s += string(sector[:1])
		}
	}
	return s
}

// durableFile returns a disk that holds /f, synced, and a process that has it open.
func durableFile(content string) (*simfs.Disk, *simfs.Process, vfs.File) {
	d := simfs.New(1)
	p := d.Start()
	f := must.Get(p.Create("/f"))
	must.Get(f.WriteAt(sectors(content), 0))
	must.Do(f.Sync())
	must.Do(p.SyncDir("/"))
	return d, p, f
}

// wantOutcomes checks that power cuts leave each of the wanted states and no other.
func wantOutcomes(t *testing.T, d *simfs.Disk, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(2000) {
		clone := d.Clone(seed)
		clone.PowerCut(simfs.LoseSome)
		var state []string
		for name, content := range clone.Files() {
			state = append(state, name[1:]+"="+letters(content))
		}
		slices.Sort(state)
		seen[strings.Join(state, " ")] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("power cuts leave %q, want %q", got, want)
	}
}

func faultOn(kind simfs.Kind, fault simfs.Fault) simfs.Hook {
	return func(op simfs.Op) simfs.Fault {
		if op.Kind == kind {
			return fault
		}
		return simfs.None
	}
}

func TestPowerCutKeepsAnyStateOfEachSector(t *testing.T) {
	d, _, f := durableFile("aa")
	must.Get(f.WriteAt(sectors("bb"), 0))
	must.Get(f.WriteAt(sectors("c"), 0))
	wantOutcomes(t, d, "f=aa", "f=ab", "f=ba", "f=bb", "f=ca", "f=cb")
	must.Do(f.Sync())
	wantOutcomes(t, d, "f=cb")
}

func TestSizeAndBytesReachTheDiskSeparately(t *testing.T) {
	d, _, f := durableFile("a")
	must.Get(f.WriteAt(sectors("b"), simfs.SectorSize))
	wantOutcomes(t, d, "f=a", "f=a0", "f=ab")
	must.Do(f.Sync())
	must.Do(f.Truncate(simfs.SectorSize))
	must.Do(f.Allocate(3 * simfs.SectorSize))
	wantOutcomes(t, d, "f=a", "f=a0", "f=ab", "f=a00", "f=ab0")
}

func TestPowerCutUndoesAnyChangeToAnUnsyncedFolder(t *testing.T) {
	d, p, _ := durableFile("a")
	g := must.Get(p.Create("/tmp"))
	must.Get(g.WriteAt(sectors("b"), 0))
	must.Do(g.Sync())
	must.Do(p.Rename("/tmp", "/g"))
	must.Do(p.Remove("/f"))
	wantOutcomes(t, d, "", "f=a", "tmp=b", "g=b", "f=a tmp=b", "f=a g=b")
	must.Do(p.SyncDir("/"))
	wantOutcomes(t, d, "g=b")
}

func TestSyncedFolderIsLostWithItsUnsyncedName(t *testing.T) {
	d := simfs.New(1)
	p := d.Start()
	must.Do(p.Mkdir("/d"))
	must.Do(vfs.Publish(p, vfs.Draft{Path: "/d/f", Write: vfs.Bytes(sectors("a"))}))
	wantOutcomes(t, d, "", "d/f=a")
	if d.PowerCut(simfs.LoseAll); len(d.Files()) > 0 {
		t.Fatal("a folder survived that was never synced")
	}
}

func TestKilledProcessLosesItsLockAndLeavesItsWrites(t *testing.T) {
	d, p, f := durableFile("a")
	other := d.Start()
	must.Get(p.Lock("/")).Close()
	must.Do(p.SyncDir("/"))
	stale := must.Get(p.Lock("/"))
	_, err := other.Lock("/")
	must.Fail(t, err, vfs.ErrLocked)
	must.Get(f.WriteAt(sectors("b"), 0))

	p.Kill()
	must.Fail(t, f.Sync(), simfs.ErrKilled)
	must.Get(other.Lock("/"))
	must.Do(stale.Close())
	_, err = d.Start().Lock("/")
	must.Fail(t, err, vfs.ErrLocked)
	if got := letters(d.Files()["/f"]); got != "b" {
		t.Fatalf("the file reads as %q", got)
	}
	wantOutcomes(t, d, "LOCK= f=a", "LOCK= f=b")
	d.PowerCut(simfs.LoseAll)
	must.Fail(t, other.SyncDir("/"), simfs.ErrKilled)
}

func TestFailedSyncLosesPagesThatStillReadWell(t *testing.T) {
	old := strings.Repeat("a", 8)
	d, p, f := durableFile(old)
	earlier := must.Get(p.Open("/f"))
	for lost := false; !lost; {
		must.Get(f.WriteAt(sectors("b"), 0))
		d.SetHook(faultOn(simfs.Sync, simfs.Fail))
		must.Fail(t, f.Sync(), syscall.EIO)
		d.SetHook(nil)
		evicted := d.Clone(0)
		evicted.Evict()
		if lost = letters(evicted.Files()["/f"]) == old; !lost {
			must.Get(f.WriteAt(sectors("a"), 0))
			must.Do(f.Sync())
		}
	}
	must.Do(f.Sync())
	must.Do(must.Get(p.Open("/f")).Sync())
	must.Fail(t, earlier.Sync(), syscall.EIO)
	must.Do(earlier.Sync())
	if got := letters(d.Files()["/f"]); got != "b"+old[1:] {
		t.Fatalf("the file reads as %q", got)
	}
	wantOutcomes(t, d, "f="+old)

	must.Get(f.WriteAt([]byte("b"), 7))
	must.Do(f.Sync())
	wantOutcomes(t, d, "f=b"+old[1:])
}

func TestFailedWriteIsShort(t *testing.T) {
	d, _, f := durableFile("")
	d.SetHook(faultOn(simfs.Write, simfs.Fail))
	data := sectors("abcd")
	n, err := f.WriteAt(data, 0)
	must.Fail(t, err, syscall.EIO)
	if got := d.Files()["/f"]; n == 0 || n == len(data) || got != string(data[:n]) {
		t.Fatalf("the write took %d bytes, and the file has %d", n, len(got))
	}
}

func TestFullDiskTakesWhatFits(t *testing.T) {
	d, p, f := durableFile("a")
	d.SetFree(100)
	must.Fail(t, f.Allocate(1000), syscall.ENOSPC)
	n, err := f.WriteAt(sectors("bb"), 0)
	if must.Fail(t, err, syscall.ENOSPC); n != simfs.SectorSize+100 {
		t.Fatalf("the write took %d bytes", n)
	}
	must.Do(p.Remove("/f"))
	if free := must.Get(p.Free("/")); free != int64(n) {
		t.Fatalf("%d bytes are free after the file has gone", free)
	}
}

func TestCorruptWriteShowsOnceItLeavesTheCache(t *testing.T) {
	d, _, f := durableFile("a")
	d.SetHook(faultOn(simfs.Write, simfs.Corrupt))
	must.Get(f.WriteAt(sectors("b"), 0))
	must.Do(f.Sync())
	cached := letters(d.Files()["/f"])
	f.Uncache()
	if stored := letters(d.Files()["/f"]); cached != "b" || stored != "?" {
		t.Fatalf("the file reads as %q and then as %q", cached, stored)
	}
}

func TestHookKnowsWhatASyncFollowsAndCanLeaveTheCallOut(t *testing.T) {
	d := simfs.New(1)
	var sites []string
	d.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind != simfs.Sync {
			return simfs.None
		}
		sites = append(sites, op.Site().Name())
		return simfs.Skip
	})
	must.Do(vfs.Publish(d.Start(), vfs.Draft{Path: "/f", Write: vfs.Bytes(sectors("a"))}))
	if want := "sync /f.tmp after write"; !slices.Equal(sites, []string{want}) {
		t.Fatalf("the sites are %q, want %q", sites, want)
	}
	wantOutcomes(t, d, "f=", "f=0", "f=a")
}

func TestSameSeedGivesSamePowerCut(t *testing.T) {
	d := simfs.New(1)
	for name := range strings.FieldsSeq("a b c d e f") {
		must.Get(must.Get(d.Start().Create(name)).WriteAt(sectors("abcdefgh"), 0))
	}
	for seed := range uint64(20) {
		a, b := d.Clone(seed), d.Clone(seed)
		a.PowerCut(simfs.LoseSome)
		if b.PowerCut(simfs.LoseSome); !maps.Equal(a.Files(), b.Files()) {
			t.Fatalf("seed %d gave two results", seed)
		}
	}
}

func TestWithoutFaultsItBehavesLikeTheRealFileSystem(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		root := must.Get(vfs.UnusedName(vfs.OS, filepath.Join(base, "run"), "n"))
		systems := []vfs.FS{vfs.OS, simfs.New(1).Start()}
		for _, fsys := range systems {
			must.Do(vfs.MakeDir(fsys, root))
		}
		name := rapid.Custom(func(t *rapid.T) string {
			return filepath.Join(root, rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name"))
		})
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			step, a, b := rapid.IntRange(0, 5).Draw(t, "step"), name.Draw(t, "a"), name.Draw(t, "b")
			offset, data := rapid.Int64Range(0, 2000).Draw(t, "offset"), rapid.SliceOfN(rapid.Byte(), 0, 1200).Draw(t, "data")
			var missing [2]bool
			var files [2]map[string]string
			for i, fsys := range systems {
				missing[i] = errors.Is(act(fsys, step, a, b, offset, data), fs.ErrNotExist)
				files[i] = map[string]string{}
				for _, name := range must.Get(fsys.List(root)) {
					f := must.Get(fsys.Open(filepath.Join(root, name)))
					files[i][name] = string(must.Get(io.ReadAll(io.NewSectionReader(f, 0, must.Get(f.Size())+1))))
					must.Do(f.Close())
				}
			}
			if missing[0] != missing[1] || !maps.Equal(files[0], files[1]) {
				t.Fatalf("the two differ after step %d", step)
			}
		}
	})
}

func act(fsys vfs.FS, step int, a, b string, offset int64, data []byte) error {
	open := fsys.OpenWrite
	switch step {
	case 0:
		return fsys.Rename(a, b)
	case 1:
		return fsys.Remove(a)
	case 2:
		open = fsys.Create
	}
	f, err := open(a)
	if err != nil {
		return err
	}
	defer f.Close()
	switch step {
	case 3:
		return f.Truncate(offset)
	case 4:
		return f.Allocate(offset + 1)
	}
	_, err = f.WriteAt(data, offset)
	return err
}
