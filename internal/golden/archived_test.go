package golden

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// checkArchivedSnapshot fills them in for a copy of a journal of release 1, and uploads them.
func (m *manual) checkArchivedSnapshot() {
	g, bucket := journals[1], fixture.NewBucket()
	ctx, dir := m.Context(), copyOf(m.T, g.name)
	r := must.Get(daybook.OpenReader(dir, daybook.ReadOptions{Connect: bucket.Connect}))
	before := must.Get(r.Check(ctx, exchange.Definition(), daybook.CheckOptions{}))
	must.Get(r.FillSnapshots(ctx, exchange.Definition(), daybook.FillOptions{SnapshotShare: 100}))
	after := must.Get(r.Check(ctx, exchange.Definition(), daybook.CheckOptions{Jobs: 2}))
	must.Equal(m.T, "the hash with archived snapshots", after.SHA256, before.SHA256)
	must.Get(daybook.Archive(ctx, dir, daybook.ArchiveOptions{Remote: daybook.Remote{Location: bucket.Remote().Location, Connect: bucket.Connect}}))

	file := must.Get(r.ArchivedSnapshots(ctx))[0].File
	b := must.Get(os.ReadFile(filepath.Join(dir, file)))
	first := m.read("Archived snapshots 1", b)
	for _, words := range []string{"gzip's header", "a stored block"} {
		spelled := strings.ReplaceAll(strings.Split(first.row(words).words, "`")[1], " ", "")
		must.Equal(m.T, words, hex.EncodeToString(first.field(words)), spelled)
	}
	first.is("checksum of the second member", checksum(0, b[first.size:]))
	header := first.field("the snapshot's header")
	first.is("gzip's own", uint64(len(header))<<32|uint64(crc32.ChecksumIEEE(header)))
	s := m.read("Snapshots 1", gunzip(b))
	s.is("checksum of the body", checksum(0, s.field("body")))

	all := files(dir)["remote/snapshots.catalog"]
	catalog := m.read("Archived snapshots 2", all)
	catalog.isHex("journal id", g.id)
	catalog.is("checksum of the bucket's URL", checksum(0, []byte(bucket.Remote().URL)))
	catalog.is("checksum of all entries", checksum(0, all[catalog.size:]))
	entry := m.read("Archived snapshots 3", all[catalog.size:])
	entry.is("size of the object", uint64(len(b)))
	entry.is("INPUT", s.int("seq of the last input"))
	entry.is("EVENT", s.int("seq of the last event"))
	entry.is("CHECKSUM", s.int("the input log's running checksum"))
	entry.is("LATEST", first.int("the latest time"))
	entry.is("TAKEN", s.int("when it was taken"))
	name := fmt.Sprintf("%020d-%020d-%08x-%016x-%016x.snap.gz", entry.int("INPUT"), entry.int("EVENT"), entry.int("CHECKSUM"), entry.int("LATEST"), entry.int("TAKEN"))
	must.Equal(m.T, "the file", file, "archive/snapshots/"+name)
	must.Equal(m.T, "the object", string(bucket.Objects[g.id+"/snapshots/"+name]), string(b))
}
