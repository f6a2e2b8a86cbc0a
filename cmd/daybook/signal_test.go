//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestSignalEndsLoadThatWaitsForInput(t *testing.T) {
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		j := newJournal(t).create()
		load := j.start("load", "-").send(market(t, 10)...).send(`{"type":"half a li`)
		j.awaitInput(10)
		if out := load.signal(sig).finish(1); out != "" {
			t.Errorf("%v: an interrupted load printed the result %q", sig, out)
		}
		load.wantStderr("interrupted\n10 commands were committed")

		snapshots := result[daybook.Status](j, "status").Snapshots
		if len(snapshots) != 1 || snapshots[0].InputSeq != 10 {
			t.Errorf("%v: want the shutdown snapshot at input 10, got %+v", sig, snapshots)
		}
	}
}

func TestInterruptedLoadCountsExactlyWhatItCommitted(t *testing.T) {
	j := newJournal(t).create()
	load := j.start("load", "-", "--segment-size", "64KiB")
	// Only the signal can end this load.
	simulate := start(t, nil, "simulate", "--commands", "1000000000")
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = simulate.stdout.WriteTo(load.stdin) // it ends by failing, when load does
	}()
	j.awaitInput(2000)
	load.signal(os.Interrupt).finish(1)
	<-copied

	said := strings.ReplaceAll(load.stderr.String(), ",", "")
	if want := fmt.Sprintf("\n%d commands were committed", j.sound().Inputs); !strings.Contains(said, want) {
		t.Errorf("want %q, got %q", want, said)
	}
}

func TestFIFOIsLoadedAsItArrives(t *testing.T) {
	j, fifo := newJournal(t).create(), filepath.Join(t.TempDir(), "fifo")
	must.Succeed(t, syscall.Mkfifo(fifo, 0o600))
	load := j.start("load", fifo)
	writer, err := os.OpenFile(fifo, os.O_WRONLY, 0)
	must.Succeed(t, err)
	defer writer.Close()

	_, err = writer.WriteString(strings.Join(market(t, 3), ""))
	must.Succeed(t, err)
	j.awaitInput(3)
	_, err = writer.WriteString("{oops}\n")
	must.Succeed(t, err)
	load.finish(2)
	load.wantStderr("line 4")
	load.wantStderr("3 commands were committed")
}

func TestSecondWriterIsRefused(t *testing.T) {
	j, lines := newJournal(t).create(), market(t, 20)
	first := j.start("load", "-").send(lines[:10]...)
	j.awaitInput(10)

	for _, args := range [][]string{{"load", writeLines(t, lines)}, {"archive"}} {
		second := j.start(args...)
		second.finish(1)
		second.wantStderr("LOCK")
	}
	// Readers and cursors need no lock.
	j.run("status")
	j.run("cursor", "set", "audit", "0")
	j.sound()

	first.send(lines[10:]...).hangUp().finish(0)
	if got := j.sound().Inputs; got != 20 {
		t.Errorf("the journal has %d inputs, want the first writer's 20", got)
	}
}

func TestFollowCrossesSegmentsAndRestarts(t *testing.T) {
	j, lines := newJournal(t).create(), market(t, 900)
	followers := map[string]*process{"input": j.start("cat", "input", "--follow"), "events": j.start("cat", "events", "--follow")}
	seen := map[string]string{}
	catchUp := func() {
		for log, follower := range followers {
			want := j.run("cat", log)
			for len(seen[log]) < len(want) {
				seen[log] += follower.readLine()
			}
			if !strings.HasPrefix(seen[log], want) {
				t.Fatalf("the follower of %s printed other records than cat", log)
			}
		}
	}

	args := []string{"load", "-", "--segment-size", "4KiB", "--snapshot-every", "100"}
	j.start(args...).send(lines[:300]...).hangUp().finish(0)
	catchUp()
	killed := j.start(args...).send(lines[300:600]...)
	j.awaitInput(600)
	killed.kill()
	catchUp()
	j.start(args...).send(lines[600:]...).hangUp().finish(0)
	catchUp()

	for log, follower := range followers {
		if got := seen[log] + follower.signal(os.Interrupt).finish(0); got != j.run("cat", log) {
			t.Errorf("the follower of %s printed more than the log holds", log)
		}
		follower.wantStderr("")
	}
	if result[daybook.Status](j, "status").Events.Archived.Segments == 0 {
		t.Error("nothing was archived under the followers")
	}
}

func TestOutputThatNobodyReads(t *testing.T) {
	j := newJournal(t)
	j.run("load", writeLines(t, market(t, 5000)), "--segment-size", "1MiB") // far more than a pipe holds

	for _, args := range [][]string{{"cat", "events"}, {"cat", "input", "--follow"}, {"simulate", "--commands", "1000000000"}} {
		t.Run(strings.Join(args, " "), func(t *testing.T) {
			t.Parallel()
			j := journal{t: t, dir: j.dir}

			closed := j.start(args...)
			closed.readLine()
			must.Succeed(t, closed.pipe.Close())
			closed.wait(0)
			closed.wantStderr("")

			stalled, status := j.start(args...), 1
			if args[len(args)-1] == "--follow" {
				status = 0
			}
			stalled.readLine()
			stalled.signal(syscall.SIGTERM).wait(status)
		})
	}
}

func TestDemoRemovesItsFolderWhenStopped(t *testing.T) {
	for name, stop := range map[string]func(*process){
		"signal": func(p *process) { p.signal(os.Interrupt).finish(1) },
		"closed pipe": func(p *process) {
			must.Succeed(t, p.pipe.Close())
			p.wait(0)
		},
	} {
		tmp := t.TempDir()
		count := func() int {
			entries, err := os.ReadDir(tmp)
			must.Succeed(t, err)
			return len(entries)
		}
		demo := start(t, []string{"TMPDIR=" + tmp}, "demo", "--commands", "100000")
		demo.readLine()
		if count() != 1 {
			t.Fatalf("%s: the demo does not work in TMPDIR", name)
		}
		stop(demo)
		if count() != 0 {
			t.Errorf("%s: the demo left its folder", name)
		}
	}
}
