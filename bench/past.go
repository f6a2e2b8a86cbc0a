package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"os"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
)

// archivedHistory writes a journal as a service would. share is the SnapshotShare, or 0 for the default. It
// takes a snapshot after every so many inputs, and waits for the archiver, so that every run has the same ones.
func (b *bench) archivedHistory(def daybook.Definition, commands, every, share int, codec string) (string, *daybook.Reader) {
	dir, opts := b.scratch(), manual(4*mebibyte)
	opts.Codec, opts.KeepSnapshots, opts.SnapshotShare = codec, 1, share
	j := must(daybook.Open(b.ctx, dir, def, opts))
	next, stop := iter.Pull(market(commands))
	defer stop()
	for range commands / every {
		b.feed(j, func(yield func(daybook.Input) bool) {
			for range every {
				if in, ok := next(); !ok || !yield(in) {
					return
				}
			}
		})
		must(j.Snapshot(b.ctx))
		must(j.Archive(b.ctx))
	}
	check(j.Close())
	return dir, must(daybook.OpenReader(dir, daybook.ReadOptions{}))
}

// past measures what archived snapshots cost, and the state at moments all over the newest million inputs.
func (b *bench) past() {
	const short, every, window, moments = 1_500_000, 50_000, 1_000_000, 12
	def := exchange.Definition()
	sizes := b.report.table("Archived snapshots", "history", "archives", "snapshots", "their size", "longest gap")
	write := func(commands int, codec string) string {
		dir, r := b.archivedHistory(def, commands, every, 0, codec)
		s := must(r.Status(b.ctx, daybook.StatusOptions{}))
		archives, a := s.Input.Archived.StoredBytes+s.Events.Archived.StoredBytes, s.ArchivedSnapshots
		name := fmt.Sprintf("%s inputs, `%s`", command.Count(commands), codec)
		sizes.add(name, command.Size(archives), fmt.Sprint(a.Archived.Snapshots), command.Size(a.Archived.StoredBytes), command.Count(a.LongestGap))
		if commands > short || codec != formGzip {
			b.report.atMost("size of the archives with their snapshots ÷ without, "+name, 1+ratio(a.Archived.StoredBytes, archives), 1.05)
		}
		return dir
	}
	check(os.RemoveAll(write(3*short, formPacked)))

	// The state stops growing well before the short history ends, so the two differ only in their length.
	var bySeq, byTime []trial
	var replayed [2]uint64
	for i, commands := range []int{short, 10 * short} {
		dir := write(commands, formGzip)
		defer os.RemoveAll(dir)
		r := must(daybook.OpenReader(dir, daybook.ReadOptions{}))
		var seqs, times []daybook.Moment
		for n := range uint64(moments) {
			s := must(r.StateAt(b.ctx, def, daybook.AfterInput(uint64(commands)-1-n*(window/moments+7919)%window)))
			seqs, times, replayed[i] = append(seqs, daybook.AfterInput(s.Input)), append(times, daybook.AtTime(s.Time)), replayed[i]+s.Replayed
		}
		ask := func(moments []daybook.Moment) trial {
			return func() time.Duration {
				return timed(func() {
					for _, at := range moments {
						must(must(daybook.OpenReader(dir, daybook.ReadOptions{})).StateAt(b.ctx, def, at))
					}
				}) / time.Duration(len(moments))
			}
		}
		bySeq, byTime = append(bySeq, ask(seqs)), append(byTime, ask(times))
	}
	took := interleave(5, append(bySeq, byTime...)...)
	t := b.report.table("The state at a past moment, on average", "history", "inputs replayed", "by seq", "by time")
	for i, commands := range []int{short, 10 * short} {
		t.add(command.Count(commands), command.Count(replayed[i]/moments), millis(took[i]), millis(took[2+i]))
	}
	b.report.atMost("time of the state at a seq with ten times the history", ratio(took[1], took[0]), 1.2)
	b.report.atMost("time of the state at a time with ten times the history", ratio(took[3], took[2]), 1.2)
}

// A laborious machine is the exchange with some microseconds of arithmetic for each input, as risk checks would add.
type laborious struct {
	daybook.Machine
	result uint64
}

func (m *laborious) Apply(in daybook.Input, emit func([]byte)) {
	x := in.Seq
	for range 6000 {
		x = x*6364136223846793005 + x>>29
	}
	m.result = x
	m.Machine.Apply(in, emit)
}

// checkJobs runs the replay check with one job and with two, and times by itself the part that no job can share.
func (b *bench) checkJobs() {
	// The share gives this short history ranges enough that the last one does not leave a core idle for long.
	const commands, every, share = 1_500_000, 50_000, 20
	plain, heavy := exchange.Definition(), exchange.Definition()
	heavy.New = func(setup []byte) (daybook.Machine, error) {
		m, err := plain.New(setup)
		return &laborious{Machine: m}, err
	}
	dir, r := b.archivedHistory(plain, commands, every, share, formGzip)
	defer os.RemoveAll(dir)

	var want string
	serial := func() time.Duration {
		return timed(func() {
			must(r.PlanCheck(b.ctx, 1)) // it lists the snapshots and finds the ends of the logs
			hash, buffer := sha256.New(), []byte(nil)
			for event, err := range r.Events(b.ctx, 1) {
				check(err)
				if buffer = append(binary.LittleEndian.AppendUint32(buffer, uint32(len(event.Data))), event.Data...); len(buffer) >= 32<<10 {
					hash.Write(buffer)
					buffer = buffer[:0]
				}
			}
			hash.Write(buffer)
			want = hex.EncodeToString(hash.Sum(nil))
		})
	}
	serial()
	with := func(def daybook.Definition, jobs int) trial {
		return func() time.Duration {
			return timed(func() { same("the hash", must(r.Check(b.ctx, def, daybook.CheckOptions{Jobs: jobs})).SHA256, want) })
		}
	}
	took := interleave(3, serial, with(heavy, 1), with(heavy, 2), with(plain, 1), with(plain, 2))
	ranges := len(must(r.PlanCheck(b.ctx, commands)))
	t := b.report.table(fmt.Sprintf("The replay check of %s inputs in %d ranges", command.Count(commands), ranges), "machine", "one job", "two jobs", "serial part")
	for i, name := range []string{"the exchange with arithmetic added", "the exchange"} {
		t.add(name, millis(took[1+2*i]), millis(took[2+2*i]), fmt.Sprintf("%.1f%%", 100*ratio(took[0], took[1+2*i])))
	}
	b.report.atLeast("speed of the replay check with two jobs ÷ one, where the machine is the bottleneck", ratio(took[1], took[2]), 1.6)
	b.report.atMost("the serial part of that check ÷ its time with one job", ratio(took[0], took[1]), 0.05)
}
