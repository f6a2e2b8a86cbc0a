package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/daybook/daybook"
)

// exporting runs the real binary. cat prints to /dev/null, and export writes and fsyncs its file.
func (b *bench) exporting() {
	binary := b.buildBinary()
	t := b.report.table("`export events` beside `cat events`: seconds, and peak memory in MiB with GOMAXPROCS=64",
		"history", "`cat`", "its CPU", "`export`", "its CPU", "memory", "MiB written")
	var highest float64
	for _, h := range []struct {
		name, dir string
		toDays    bool
	}{
		{"the market, live", b.history(historySpec{fullCommands, fullSegment, ""}), false},
		{"the market, `gzip`, by day", b.history(historySpec{fullCommands, fullSegment, formGzip}), true},
		{"records of 16 MiB, `gzip`", b.largestRecords(), false},
	} {
		folder := filepath.Join(b.scratch(), "out")
		export := []string{"export", "events", "--out", filepath.Join(folder, "events.parquet")}
		if h.toDays {
			export[3] = folder
		}
		command := func(args ...string) *exec.Cmd {
			check(os.RemoveAll(folder))
			check(os.Mkdir(folder, 0o700))
			return exec.Command(binary, append(args, "--dir", h.dir)...)
		}
		var cpu [2][]time.Duration
		run := func(side int, args ...string) trial {
			return func() time.Duration {
				cmd := command(args...)
				wall := timed(func() { check(cmd.Run()) })
				cpu[side] = append(cpu[side], cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
				return wall
			}
		}
		wall := interleave(5, run(0, "cat", "events"), run(1, export...))

		cmd := command(export...)
		cmd.Env = append(os.Environ(), "GOMAXPROCS=64")
		peak, written := peakMemory(cmd), int64(0)
		for _, entry := range must(os.ReadDir(folder)) {
			written += must(entry.Info()).Size()
		}
		seconds := func(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()) }
		t.add(h.name, seconds(wall[0]), seconds(quantile(cpu[0], 0.5)), seconds(wall[1]), seconds(quantile(cpu[1], 0.5)),
			fmt.Sprintf("%.1f", peak), fmt.Sprintf("%.1f", float64(written)/mebibyte))
		b.report.atLeast("the speed of `export` ÷ `cat`: "+h.name, ratio(wall[0], wall[1]), 1)
		highest = max(highest, peak)
	}
	b.report.atMost("the highest peak of memory of `export` ÷ 128 MiB", highest/128, 1)
}

// echo is a machine that gives each input back as its event.
type echo struct{}

func (echo) Apply(in daybook.Input, emit func([]byte)) { emit(in.Data) }
func (echo) Snapshot() (io.WriterTo, error)            { return strings.NewReader(""), nil }
func (echo) Restore(io.Reader) error                   { return nil }

// largestRecords returns a journal of records of the default limit's size. Some are random, and
// some are quotes, which JSON doubles.
func (b *bench) largestRecords() string {
	const size = 16 * mebibyte
	dir, random := b.scratch(), make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(random))
	def := daybook.Definition{Name: "echo", New: func([]byte) (daybook.Machine, error) { return echo{}, nil }}
	j := must(daybook.Open(b.ctx, dir, def, manual(fullSegment)))
	for range 5 {
		must(j.Submit(b.ctx, random))
		must(j.Submit(b.ctx, bytes.Repeat([]byte{'"'}, size)))
	}
	check(j.Close())
	must(daybook.Archive(b.ctx, dir, daybook.ArchiveOptions{Codec: formGzip}))
	return dir
}
