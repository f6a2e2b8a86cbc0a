package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/daybook/daybook"
)

// wantCaughtUp runs the read model, and compares it with the journal, which has no writer.
func wantCaughtUp(t *testing.T, dir, path string) {
	t.Helper()
	r := reader(t, dir)
	a, err := catchUp(t.Context(), r, path, func(seq uint64) error { return r.SetCursor(t.Context(), cursorName, seq) })
	if err != nil {
		t.Fatal(err)
	}
	cents, transfers, last := map[string]int64{}, 0, uint64(0)
	for name, account := range a.Accounts {
		cents[name], transfers = account.Cents, transfers+account.Transfers
	}
	for event, err := range r.Events(t.Context(), 1) {
		if err != nil {
			t.Fatal(err)
		}
		if last = event.Seq; bytes.Contains(event.Data, []byte(`"posted"`)) {
			transfers -= 2
		}
	}
	cursor, err := r.Cursor(t.Context(), cursorName)
	if want := balances(t, dir); !maps.Equal(cents, want) || transfers != 0 || cursor != last || err != nil {
		t.Fatalf("got %v, want %v; %d transfers too many; the cursor is at %d of %d: %v", cents, want, transfers, cursor, last, err)
	}
}

func TestActivitySurvivesWhatACrashLeaves(t *testing.T) {
	dir, path := t.TempDir(), filepath.Join(t.TempDir(), "activity.json")
	session(t, dir, definition, transfers(0, 100)...)
	wantCaughtUp(t, dir, path)
	old, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for i, crash := range []func() error{
		func() error { return os.WriteFile(path+".tmp", bytes.Repeat([]byte("{"), 1000), 0o600) },
		func() error { return reader(t, dir).SetCursor(t.Context(), cursorName, 50) },
		func() error { return os.WriteFile(path, old, 0o600) }, // which the cursor is ahead of
		func() error { return os.Remove(path) },                // with the first events archived
	} {
		session(t, dir, definition, transfers(uint64(i+1), 300)...)
		_, err := daybook.Archive(t.Context(), dir, daybook.ArchiveOptions{})
		if err := errors.Join(err, crash()); err != nil {
			t.Fatal(err)
		}
		wantCaughtUp(t, dir, path)
	}
}

func TestActivitySurvivesKills(t *testing.T) {
	dir, path := t.TempDir(), filepath.Join(t.TempDir(), "activity.json")
	const events = 12 * saveEvery
	session(t, dir, definition, transfers(1, events)...)

	saved := func() uint64 {
		var a activity
		if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &a) != nil {
			t.Fatalf("a half-written read model: %s", data)
		}
		return a.Checkpoint.Seq
	}
	// Each run is killed as soon as it has saved, which is about when its cursor moves.
	for from := saved(); from < events; from = saved() {
		cmd := exec.CommandContext(t.Context(), "ledger", "report", "--dir", dir, "--file", path)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		running, ended := context.WithCancel(t.Context())
		go func() { _ = cmd.Wait(); ended() }()
		for running.Err() == nil && saved() == from {
			runtime.Gosched()
		}
		_ = cmd.Process.Kill() // it may have ended
		if <-running.Done(); saved() == from {
			t.Fatalf("report got no further than event %d: %v", from, cmd.ProcessState)
		}
	}
	wantCaughtUp(t, dir, path)
}

func TestActivityStartsAfreshOnARestoredJournal(t *testing.T) {
	dir, restored, path := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "activity.json")
	session(t, dir, definition, transfers(1, 100)...)
	wantCaughtUp(t, dir, path)

	opts := daybook.RestoreOptions{UntilSeq: new(uint64(40)), Options: options}
	if _, err := reader(t, dir).Restore(t.Context(), restored, definition, opts); err != nil {
		t.Fatal(err)
	}
	session(t, restored, definition, transfers(2, 100)...)
	wantCaughtUp(t, restored, path)
}

func TestActivityStartsAfreshWhenOlderFilesArePutInPlace(t *testing.T) {
	for name, keep := range map[string]func(dir, to string) error{
		"a backup": func(dir, to string) error {
			_, err := reader(t, dir).Backup(t.Context(), to, daybook.BackupOptions{})
			return err
		},
		"a plain copy": func(dir, to string) error { return os.CopyFS(to, os.DirFS(dir)) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, older, path := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "activity.json")
			session(t, dir, definition, pay(bank, "ann", 100))
			if err := keep(dir, older); err != nil {
				t.Fatal(err)
			}
			session(t, dir, definition, pay(bank, "ann", 500))
			wantCaughtUp(t, dir, path)
			session(t, older, definition, pay(bank, "bob", 7), pay(bank, "bob", 1))
			wantCaughtUp(t, older, path)
		})
	}
}
