package golden

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/seglog"
)

// No figure in this file may ever change.
const (
	sumsSHA256       = "1cc219acde58f085a1ec75cc806c98f0fd765295cfb6754127890b39149cb13d"
	sums2SHA256      = "eb207e33631d7f6277ea5c87f8eae2fc68f76e3290e00c776c3d49f61bcfd3e2"
	keySumsSHA256    = "db4ed30e62556e693596b7bda83ace69b0efca614a78923a3222eeb2095751b4"
	nodeSumsSHA256   = "dcfdb778120125086c8e3240f7f15706947bd6fd1dc88488e5de8a24a53bfe43"
	prunedSumsSHA256 = "1993dc14de642827115fb335e4bfa19e899c3ccebf136aa01c40f32cf2a3340e"
	ageSumsSHA256    = "87241314bb83fd9766840cf76616587978a83ea43483ddb8c7646fbd86cab62e"
	historyDigest    = "4373485ce0daea61792196d4ea1717dd6fc8ca2fb58b79e344305fbb310c3e09"
	historySHA256    = "06af775adc2565e56bedad62e15a7a41c04df1990d368a37512ed8abdf0caa90"
	seglogRecords    = 900
)

type journal struct {
	name, id, parent, sha256 string
	inputs, events, cursor   uint64
	// snapshot is the input seq of the newest of so many snapshots.
	snapshot  uint64
	snapshots int
}

var journals = []journal{
	{"gzip", "58af07d62a5628ac7aeea2cba9ba8dc0", "", historySHA256, 1358, 1461, 1280, 1300, 2},
	{"packed", "c90fa3c5875a9a06654dcef2fb1c24c4", "", historySHA256, 1358, 1461, 1280, 1358, 1},
	{"remote", "ff7febc0805bfe832c88f4927887075f", "", historySHA256, 1358, 1461, 1280, 1358, 1},
	{
		"restored", "951d6feb60baa2bf546cd5e1b4cc51ff", "c90fa3c5875a9a06654dcef2fb1c24c4",
		"e3ea98b019e4dfbb5b2ac131bc67911f05d637a728137954dad112ff14c26182", 150, 158, 158, 150, 1,
	},
	{
		"version2/forked", "c9bf7a01581c570f04a815caab0201b0", "fb63795559c56f97fb68fb77dbd02601",
		"832e987c82ac78cae145b293dd1638cdb5ca6d14c2def55d7178794ace456254", 600, 629, 600, 600, 1,
	},
	{
		"version2/mixed", mixedID, middleID,
		"790853f17479a69b38c8461c913b549d0730393ff4af59d6be6db375cea1f9e4", 1558, 1661, 1280, 1558, 1,
	},
	{
		"version2/restored", "fe37bbcf2e8e4e4db297bcc5a15ecdd5", mixedID,
		"c175bc99f2370ce5f8a1246f02537dc68dc84235c4623b99ce8c25decb00b587", 1400, 1503, 1280, 1400, 1,
	},
}

var (
	location = daybook.Location{URL: "s3://history/journals", Endpoint: "http://127.0.0.1:26107"}
	quiet    = slog.New(slog.DiscardHandler)
)

// seglogRecord is what the seglog journal has at a seq.
func seglogRecord(seq uint64) []byte {
	switch seq {
	case 7:
		return nil
	case 250, 500:
		return bytes.Repeat([]byte("a record of several blocks\n"), 45_000)
	}
	return fmt.Appendf(nil, "record %d: %d", seq, seq*seq)
}

func TestTheFilesAreAsTheyWereCommitted(t *testing.T) {
	all := files("testdata")
	for dir, want := range map[string]string{
		"": sumsSHA256, "version2/": sums2SHA256, "version2/keys/": keySumsSHA256, "version2/node/": nodeSumsSHA256,
		"version2/pruned/": prunedSumsSHA256, "version2/encrypted/": ageSumsSHA256,
	} {
		sums := all[dir+"SHA256SUMS"]
		must.Equal(t, "the hash of "+dir+"SHA256SUMS", fmt.Sprintf("%x", sha256.Sum256(sums)), want)
		for line := range strings.Lines(string(sums)) {
			sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
			must.Equal(t, "the hash of "+dir+name, fmt.Sprintf("%x", sha256.Sum256(all[dir+name])), sum)
			delete(all, dir+name)
		}
		delete(all, dir+"SHA256SUMS")
	}
	for name := range all {
		must.Equal(t, "whether "+name+" may be here", name == "README.md", true)
	}
}

func TestJournalsOpenVerifyReplayAndGoOn(t *testing.T) {
	for _, g := range journals {
		t.Run(g.name, func(t *testing.T) {
			t.Parallel()
			ctx, dir, connect, def := t.Context(), copyOf(t, g.name), connectToBucket("bucket"), exchange.Definition()
			r := must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Connect: connect}))
			info, report := must.Get(r.Info(ctx)), sound(t, r)
			must.Equal(t, "the ids", info.Journal+" "+info.Parent, g.id+" "+g.parent)
			must.Equal(t, "the hash", report.SHA256, g.sha256)
			must.Equal(t, "the inputs and events", [2]uint64{report.Inputs, report.Events}, [2]uint64{g.inputs, g.events})
			must.Equal(t, "the snapshots that were compared", report.Snapshots, g.snapshots)
			must.Equal(t, "the cursor", must.Get(r.Cursor(ctx, "reader")), g.cursor)

			opts := daybook.Options{SegmentSize: 4 << 10, KeepSnapshots: 1, MinFree: -1, Logger: quiet}
			if g.name == "remote" {
				opts.Remote = daybook.Remote{Connect: connect, KeepLocal: new(int64(0))}
			}
			j := must.Get(daybook.Open(ctx, dir, def, opts))
			defer j.Close()
			must.Equal(t, "the recovery", j.Recovery(), daybook.Recovery{Snapshot: g.snapshot, Replayed: g.inputs - g.snapshot})

			// So many more that the old live segments are finished and archived.
			results := must.Get(j.SubmitBatch(ctx, orders("later", 400)))
			must.Equal(t, "the seq of the first new input", results[0].Seq, g.inputs+1)
			must.Do(j.Reader().DropCursor(ctx, "reader"))
			must.Get(j.Snapshot(ctx))
			must.Get(j.Archive(ctx))
			must.Do(j.Close())
			must.Equal(t, "the inputs after that", sound(t, r).Inputs, g.inputs+400)
			if s := must.Get(r.Status(ctx, daybook.StatusOptions{})); s.Input.Live.Segments != 1 || g.name == "remote" && s.Bucket.InputSeq <= g.inputs {
				t.Fatalf("the old segments have not moved on: %+v, %+v", s.Input, s.Bucket)
			}
		})
	}
}

func TestTheBucketAloneRestores(t *testing.T) {
	t.Parallel()
	from, def := daybook.Remote{Location: location, Connect: connectToBucket("bucket")}, exchange.Definition()
	got := must.Get(daybook.RestoreFromBucket(t.Context(), from, "", t.TempDir(), def, daybook.RestoreOptions{}))
	must.Equal(t, "the last input in the bucket", got.Inputs, 1330)
	must.Equal(t, "the warnings", len(got.Warnings), 0)
	local := must.Get(daybook.OpenReader(copyOf(t, "gzip"), daybook.ReadOptions{}))
	want := must.Get(local.Restore(t.Context(), t.TempDir(), def, daybook.RestoreOptions{UntilSeq: &got.Inputs}))
	must.Equal(t, "the hash", got.SHA256, want.SHA256)
}

func TestSeglogOpensVerifiesAndGoesOn(t *testing.T) {
	t.Parallel()
	dir := copyOf(t, "seglog")
	for _, last := range []uint64{seglogRecords, seglogRecords + 1} {
		log := must.Get(seglog.Open(dir, seglog.Options{SegmentSize: 4 << 10, Logger: quiet}))
		must.Do(log.Verify(t.Context()))
		var seq uint64
		for record, err := range log.Records(t.Context(), 1) {
			if seq++; err != nil || record.Seq != seq || !bytes.Equal(record.Data, seglogRecord(seq)) {
				t.Fatalf("record %d is %d %.40q, %v", seq, record.Seq, record.Data, err)
			}
		}
		must.Equal(t, "the last record", seq, last)
		must.Equal(t, "the seq of a new one", must.Get(log.Append(seglogRecord(last+1))), last+1)
		must.Do(log.Close())
	}
}

// orders makes some that rest in the book.
func orders(account string, count int) []daybook.Input {
	inputs := make([]daybook.Input, count)
	for i := range inputs {
		order := must.Get(exchange.ParseJSON(fmt.Appendf(nil,
			`{"type":"order","account":%q,"id":%d,"symbol":"ACME","side":"buy","price":"0.01","qty":"1"}`, account, i+1)))
		inputs[i].Data = order.Command.Append(nil)
	}
	return inputs
}

// sound verifies a journal, and returns its replay check.
func sound(t *testing.T, r *daybook.Reader) daybook.CheckReport {
	t.Helper()
	if v := must.Get(r.Verify(t.Context(), daybook.VerifyOptions{})); !v.OK {
		t.Fatalf("verify finds %v", v.Problems)
	}
	report := must.Get(r.Check(t.Context(), exchange.Definition(), daybook.CheckOptions{}))
	must.Equal(t, "the warnings of the replay check", len(report.Warnings), 0)
	return report
}

// connectToBucket returns a connector to a new bucket that holds the objects of a stored one.
func connectToBucket(name string) daybook.Connector {
	bucket := fixture.NewBucket()
	bucket.Change(func(objects map[string][]byte) { maps.Copy(objects, files("testdata/"+name)) })
	return func(at daybook.Location) (daybook.Bucket, error) {
		if at != location {
			return nil, fmt.Errorf("the journal remembers %+v", at)
		}
		return bucket, nil
	}
}

// copyOf is the only way that Daybook's code gets at the files.
func copyOf(t *testing.T, name string) string {
	dir := t.TempDir()
	must.Do(os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	return dir
}

// files maps each path under dir to its bytes.
func files(dir string) map[string][]byte {
	all, root := map[string][]byte{}, os.DirFS(dir)
	must.Do(fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && d.Name() != ".DS_Store" {
			all[name], err = fs.ReadFile(root, name)
		}
		return err
	}))
	return all
}
