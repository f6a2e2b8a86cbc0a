package store_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// These are the cases for syncs that a journal's own crash tests cannot tell from
// needless, because it takes a rare state or damage after the crash to miss them.

type closedWell struct{ closed bool }

func (c *closedWell) Clone() *closedWell { return new(*c) }

// wantSyncNeeded checks that a scenario passes, and fails without one sync.
func wantSyncNeeded(t *testing.T, sync string, disk *simfs.Disk, work, audit func(*simfs.Disk, *closedWell) error) {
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
	w := openWriter(logIn(disk.Start(), "/"), 8<<10)
	appendSized(w, 1, 100)
	err := w.Close()
	c.closed = true
	return err
}

func TestTornBatchesDoNotComeBackAmongNewOnes(t *testing.T) {
	disk, _ := tornLog()
	wantSyncNeeded(t, "sync /test-N.log after allocate, truncate", disk, appendAndClose, func(disk *simfs.Disk, _ *closedWell) error {
		_, err := logIn(disk.Start(), "/").Tail(context.Background())
		return err
	})
}

func TestDamageToTheLastRecordOfAClosedLogIsNoTornTail(t *testing.T) {
	wantSyncNeeded(t, "sync /test-N.log after tiny write, truncate", simfs.New(0), appendAndClose, func(disk *simfs.Disk, c *closedWell) error {
		if !c.closed {
			return nil
		}
		l := logIn(disk.Clone(0).Start(), "/")
		must(must(l.FS.OpenWrite(l.File(store.Copy{First: 1}))).WriteAt([]byte("rot"), 150))
		if _, err := l.Tail(context.Background()); !store.IsDamage(err) {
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
	if _, err := must(logIn(maker, "/").Tail(t.Context())).OpenWriter(store.WriterOptions{}); !errors.Is(err, simfs.ErrKilled) {
		t.Fatalf("the maker got %v", err)
	}
	wantSyncNeeded(t, "syncdir / after nothing", disk, appendAndClose, func(disk *simfs.Disk, c *closedWell) error {
		records, err := readFrom(logIn(disk.Start(), "/"), 1)
		if c.closed && len(records) == 0 {
			return errors.New("the record is gone")
		}
		return err
	})
}
