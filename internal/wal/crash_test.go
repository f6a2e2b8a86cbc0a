package wal_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/logtest"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/vfs/simfs"
	"github.com/daybook/daybook/internal/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// These are the cases for syncs that a journal's own crash tests cannot tell from
// needless, because it takes a rare state or damage after the crash to miss them.

type closedWell struct{ closed bool }

func (c *closedWell) Clone() *closedWell { return new(*c) }

// requireSyncNeeded checks that a scenario passes, and fails without one sync.
func requireSyncNeeded(t *testing.T, sync string, disk *simfs.Disk, work, audit func(*simfs.Disk, *closedWell) error) {
	t.Helper()
	s := simfs.Scenario[*closedWell]{
		Disk: disk, Promises: new(closedWell), Work: work, Recover: audit, Audit: audit, Cuts: 100,
	}
	report, err := s.Crash()
	if t.Log(report); err != nil {
		t.Fatal(err)
	}
	site := report.Syncs[slices.IndexFunc(report.Syncs, func(s simfs.Site) bool { return strings.HasPrefix(s.Name(), sync) })]
	if s.Omit(site) == nil {
		t.Fatalf("nothing failed without the %s", site.Name())
	}
}

// appendAndClose notes a clean close.
func appendAndClose(disk *simfs.Disk, c *closedWell) error {
	w := logtest.OpenWriter(logtest.LogIn(disk.Start(), "/"), 8<<10)
	logtest.AppendSized(w, 1, 100)
	err := w.Close()
	c.closed = true
	return err
}

func TestTornBatchesDoNotComeBackAmongNewOnes(t *testing.T) {
	disk, _ := logtest.TornLog()
	requireSyncNeeded(t, "sync /test-N.log after allocate, truncate", disk, appendAndClose, func(disk *simfs.Disk, _ *closedWell) error {
		_, err := logtest.LogIn(disk.Start(), "/").Tail(context.Background())
		return err
	})
}

func TestDamageToTheLastRecordOfAClosedLogIsNoTornTail(t *testing.T) {
	requireSyncNeeded(t, "sync /test-N.log after tiny write, truncate", simfs.New(0), appendAndClose, func(disk *simfs.Disk, c *closedWell) error {
		if !c.closed {
			return nil
		}
		l := logtest.LogIn(disk.Clone(0).Start(), "/")
		must.Get(must.Get(l.Folder.FS.OpenWrite(l.File(history.Copy{First: 1}))).WriteAt([]byte("rot"), 150))
		if _, err := l.Tail(context.Background()); !segment.IsDamage(err) {
			return errors.New("the damage passes for a torn tail")
		}
		return nil
	})
}

func TestSegmentWhoseMakerWasKilledIsDurableBeforeItIsUsed(t *testing.T) {
	disk := simfs.New(0)
	maker := disk.Start()
	disk.SetHook(func(op simfs.Op) simfs.Fault {
		if op.Kind == simfs.SyncDir && strings.HasPrefix(op.Site().After, "rename") {
			maker.Kill()
		}
		return simfs.None
	})
	l := logtest.LogIn(maker, "/")
	if _, err := l.Folder.OpenWriter(must.Get(l.Tail(t.Context())), wal.WriterOptions{}); !errors.Is(err, simfs.ErrKilled) {
		t.Fatalf("the maker got %v", err)
	}
	requireSyncNeeded(t, "syncdir / after nothing", disk, appendAndClose, func(disk *simfs.Disk, c *closedWell) error {
		records, err := logtest.ReadFrom(logtest.LogIn(disk.Start(), "/"), 1)
		if c.closed && len(records) == 0 {
			return errors.New("the record is gone")
		}
		return err
	})
}
