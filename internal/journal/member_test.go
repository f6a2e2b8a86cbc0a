package journal

import (
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

var someMembership = Membership{Stage: Leaving, Cluster: segment.ID{1}, Journal: segment.ID{2}, SegmentSize: 4096, Node: strings.Repeat("n", MaxNodeName)}

func memberFileOf(m Membership) []byte {
	disk := simfs.New(1)
	must.Do(Site{FS: disk.Start(), Dir: "/"}.SetMembership(m))
	return []byte(disk.Files()["/"+MemberFile])
}

func membershipIn(file []byte) (Membership, error) {
	site := Site{FS: simfs.New(1).Start(), Dir: "/"}
	must.Do(site.SetMembership(Membership{}))
	must.Do(vfs.Publish(site.FS, vfs.Draft{Path: "/" + MemberFile, Write: vfs.Bytes(file)}))
	return site.Membership()
}

func TestMemberFileThatIsCutShortOrChangedIsDamage(t *testing.T) {
	file := memberFileOf(someMembership)
	must.Equal(t, "the membership", must.Get(membershipIn(file)), someMembership)
	for i := range file {
		changed := slices.Clone(file)
		changed[i] ^= 1
		for _, b := range [][]byte{file[:i], changed} {
			if _, err := membershipIn(b); !segment.IsDamage(err) {
				t.Fatalf("a change at %d gave %v", i, err)
			}
		}
	}
}

func FuzzMemberFile(f *testing.F) {
	f.Add(memberFileOf(someMembership)[:memberSize-4])
	f.Fuzz(func(t *testing.T, b []byte) {
		if m, err := membershipIn(le.AppendUint32(slices.Clone(b), segment.Checksum(0, b))); err == nil {
			must.Equal(t, "the membership", must.Get(membershipIn(memberFileOf(m))), m)
		}
	})
}
