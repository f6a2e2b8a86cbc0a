package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

const (
	// MemberFile says that the folder is a node's.
	MemberFile = wal.RaftDir + "/member"
	// MaxNodeName bounds the length of a node's name.
	MaxNodeName = 64

	memberMagic   = "DAYBKMBR"
	memberVersion = 2
	memberSize    = 120
)

// ErrMember refuses work that would change a node's folder behind its cluster's back.
var ErrMember = errors.New("the folder belongs to a cluster")

// A Stage says how far a folder has come in joining or leaving its cluster.
type Stage uint16

const (
	// Joined is a folder whose journal holds only what the cluster has committed.
	Joined Stage = iota
	// Seeding is a folder that is being filled from a peer.
	Seeding
	// Leaving is a folder that may hold inputs which its cluster never committed.
	Leaving
)

// A Membership ties a folder to one node of one cluster.
type Membership struct {
	Stage Stage
	// Journal is the id in the journal's files.
	Cluster, Journal segment.ID
	// SegmentSize is the cluster's, on which the bytes of every segment depend.
	SegmentSize int64
	Node        string
}

// IsMember reports whether the folder is a node's, even if its [MemberFile] is damaged.
func (s Site) IsMember() (bool, error) {
	names, err := vfs.ListIfExists(s.FS, filepath.Join(s.Dir, wal.RaftDir))
	return slices.Contains(names, filepath.Base(MemberFile)), err
}

// Membership reads the [MemberFile]. It gives the zero value if there is none.
func (s Site) Membership() (Membership, error) {
	f, err := s.FS.Open(filepath.Join(s.Dir, MemberFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Membership{}, nil
	} else if err != nil {
		return Membership{}, err
	}
	defer f.Close()
	b := make([]byte, memberSize)
	n, err := f.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Membership{}, err
	}
	if err := segment.CheckPreamble(b[:n], memberSize, "member", memberMagic, memberVersion); err != nil {
		return Membership{}, segment.Blame(MemberFile, 0, err)
	}
	return Membership{
		Stage: Stage(le.Uint16(b[10:])), Cluster: segment.ID(b[12:]), Journal: segment.ID(b[28:]),
		SegmentSize: int64(le.Uint64(b[44:])), Node: string(bytes.TrimRight(b[52:][:MaxNodeName], "\x00")),
	}, nil
}

// SetMembership replaces the [MemberFile]. The caller holds the lock.
func (s Site) SetMembership(m Membership) error {
	b := le.AppendUint16(le.AppendUint16([]byte(memberMagic), memberVersion), uint16(m.Stage))
	b = le.AppendUint64(append(append(b, m.Cluster[:]...), m.Journal[:]...), uint64(m.SegmentSize))
	b = append(append(b, m.Node...), make([]byte, MaxNodeName-len(m.Node))...)
	if err := vfs.MakeDir(s.FS, filepath.Join(s.Dir, wal.RaftDir)); err != nil {
		return err
	}
	return vfs.Publish(s.FS, vfs.Draft{Path: filepath.Join(s.Dir, MemberFile), Write: vfs.Bytes(le.AppendUint32(b, segment.Checksum(0, b)))})
}

// EndMembership removes the [MemberFile]. The caller holds the lock.
func (s Site) EndMembership() error {
	if err := s.FS.Remove(filepath.Join(s.Dir, MemberFile)); err != nil {
		return err
	}
	return s.FS.SyncDir(filepath.Join(s.Dir, wal.RaftDir))
}

// CheckNotMember gives [ErrMember], with some advice, for a node's folder.
func (s Site) CheckNotMember(advice string) error {
	if member, err := s.IsMember(); !member {
		return err
	}
	return fmt.Errorf("%w, so %s must not be changed by itself: %s", ErrMember, s.Dir, advice)
}
