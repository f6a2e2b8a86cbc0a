package encryption

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// Each marker fills whole groups of base 64, as which the setup and a note are stored.
const (
	inInput = "PLANTEDINPUT"
	inEvent = "PLANTEDEVENT"
	inSetup = "PLANTEDSETUP"
	inState = "PLANTEDSTATE"
	inNote  = "PLANTEDNOTES"
)

type planter struct{}

func (planter) Apply(_ daybook.Input, emit func([]byte)) { emit([]byte(inEvent)) }
func (planter) Snapshot() (io.WriterTo, error)           { return strings.NewReader(inState), nil }
func (planter) Restore(r io.Reader) error                { _, err := io.ReadAll(r); return err }

var planterDef = daybook.Definition{Name: "planter", Version: "1", New: func([]byte) (daybook.Machine, error) { return planter{}, nil }}

// markersIn looks through compression too.
func markersIn(data []byte) (found []string) {
	if r, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, _ = io.ReadAll(r)
	}
	for _, marker := range []string{inEvent, inInput, inNote, inSetup, inState} {
		if bytes.Contains(data, []byte(marker)) || bytes.Contains(data, base64.StdEncoding.AppendEncode(nil, []byte(marker))) {
			found = append(found, marker)
		}
	}
	return found
}

// planted lives through uploads and two backups. It returns every object that was ever sent, and every file
// that was ever written to the backup's disk.
func planted(t *testing.T, keys daybook.Keyring) (sent, written [][]byte) {
	fixture.InBubble(t, func(t *testing.T) {
		ctx, b, disk := t.Context(), fixture.NewBucket(), simfs.New(1)
		b.Inject(fixture.BucketFaults{Keeps: func(data []byte) []byte {
			b.Change(func(map[string][]byte) { sent = append(sent, data) })
			return data
		}})
		opts := vfs.With(options(b, keys), disk.Start())
		opts.Setup, opts.SnapshotShare = []byte(inSetup), 100
		j := must.Get(daybook.Open(ctx, fixture.SimDir, planterDef, opts))
		must.Get(j.Reader().SwapCursor(ctx, "reader", daybook.CursorState{}, daybook.CursorState{Seq: 0, Note: inNote}))
		for range 2 {
			for i := range 300 {
				must.Get(j.Submit(ctx, append([]byte(inInput), fixture.NthInput(uint64(i))...)))
			}
			must.Get(j.Snapshot(ctx))
			must.Get(j.Archive(ctx))
			r := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{Connect: b.Connect, Keyring: keys}, spy{disk.Start(), &written})))
			must.Get(r.Backup(ctx, "/backup", daybook.BackupOptions{}))
		}
		must.Do(j.Close())
		for _, kind := range []string{"/input/", "/snapshots/", "/state/", "/tail/"} {
			if len(b.Keys(kind)) == 0 {
				t.Errorf("the bucket has nothing under %s", kind)
			}
		}
	})
	return sent, written
}

// A spy keeps whatever is written to the files below /backup, temporary ones too.
type spy struct {
	vfs.FS
	written *[][]byte
}

func (s spy) Lock(dir string) (vfs.Lock, error) {
	lock, err := s.FS.Lock(dir)
	if err != nil || dir != "/backup" {
		return lock, err
	}
	return spyLock{lock, s.written}, nil
}

type spyLock struct {
	heldLock
	written *[][]byte
}

type heldLock = vfs.Lock

func (s spyLock) Create(name string) (vfs.File, error) {
	f, err := s.heldLock.Create(name)
	*s.written = append(*s.written, nil)
	return spyFile{f, s.written, len(*s.written) - 1}, err
}

type spyFile struct {
	vfs.File
	written *[][]byte
	nth     int
}

func (f spyFile) WriteAt(p []byte, offset int64) (int, error) {
	(*f.written)[f.nth] = append((*f.written)[f.nth], p...)
	return f.File.WriteAt(p, offset)
}

func TestNoMarkerLeavesTheMachineInTheClear(t *testing.T) {
	all := func(files [][]byte, decode func([]byte) []byte) string {
		found := map[string]bool{}
		for _, data := range files {
			for _, marker := range markersIn(decode(data)) {
				found[marker] = true
			}
		}
		return strings.Join(slices.Sorted(maps.Keys(found)), " ")
	}
	asStored := func(data []byte) []byte { return data }
	decrypted := func(data []byte) []byte {
		contents, err := open(data, "recovery")
		if err != nil && len(data) > 64 { // a claim and the index are shorter
			t.Errorf("age cannot open what begins with %.40q: %v", data, err)
		}
		return contents
	}
	every := strings.Join([]string{inEvent, inInput, inNote, inSetup, inState}, " ")

	sent, written := planted(t, nil)
	must.Equal(t, "the markers in a clear bucket", all(sent, asStored), every)
	must.Equal(t, "the markers in a clear backup", all(written, asStored), every)

	sent, written = planted(t, fixture.Keyring("new", "recovery"))
	must.Equal(t, "the markers in an encrypted bucket", all(sent, asStored), "")
	must.Equal(t, "the markers in an encrypted backup", all(written, asStored), "")
	must.Equal(t, "the markers that the recovery key finds in the bucket", all(sent, decrypted), every)
	must.Equal(t, "the markers that the recovery key finds in the backup", all(written, decrypted), every)
}

func TestAgeAndGunzipGiveTheSegment(t *testing.T) {
	opts, keys := fixture.SmallOptions(), fixture.Keyring("new")
	opts.Remote.Keyring = keys
	dir, b, backup := fixture.History(t, opts, 300), fixture.NewBucket(), t.TempDir()
	live := fixture.Contents(dir)
	must.Get(fixture.ArchiveTo(dir, remote(b, keys)))
	must.Get(reader(dir, b, keys).Backup(t.Context(), backup, daybook.BackupOptions{}))

	segments := map[string]string{}
	for _, key := range b.Keys(".log.gz.age") {
		segments[key] = path.Base(path.Dir(key)) + "-" + path.Base(key)[:20] + ".log"
	}
	stored := secrets(b)
	for name, data := range filesOf(backup) {
		if stem, ok := strings.CutSuffix(path.Base(name), ".gz.age"); ok && strings.HasSuffix(stem, ".log") {
			stored[name], segments[name] = data, stem
		}
	}
	if len(segments) < 8 {
		t.Fatalf("the archives are only %v", segments)
	}
	for name, segment := range segments {
		archive := must.Get(open([]byte(stored[name]), "new"))
		if got := must.Get(io.ReadAll(must.Get(gzip.NewReader(bytes.NewReader(archive))))); string(got) != live[segment] {
			t.Errorf("%s does not give %s", name, segment)
		}
	}
	for name, data := range fixture.Contents(dir) {
		if strings.Contains(data, "AGE-SECRET-KEY") {
			t.Errorf("%s holds a secret key", name)
		}
	}
}
