package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/s3"
)

const (
	remoteURL = "s3://" + s3test.Bucket
	// remoteDelay is added to each request, as a bucket in the same region would.
	remoteDelay = 20 * time.Millisecond
)

// startBucket runs the bucket in this process, so its work takes from the same cores.
func startBucket() *s3test.Server {
	server := s3test.Start()
	for name, value := range server.Env() {
		check(os.Setenv(name, value))
	}
	server.Set(func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		time.Sleep(remoteDelay)
		sound.ServeHTTP(w, r)
	})
	return server
}

func (b *bench) remote() {
	server := startBucket()
	defer server.Close()
	b.remoteCheck(server)
	b.remoteSegments(server)
	b.remoteDisk()
}

// remoteAt is a bucket with default settings. Each journal needs a prefix of its own, since
// clones of one journal would keep each other out.
func remoteAt(prefix string) daybook.Remote {
	return daybook.Remote{Location: daybook.Location{URL: remoteURL + "/" + prefix}, Connect: s3.Connect}
}

// allRemote keeps nothing local that may go.
func allRemote(prefix string) daybook.Remote {
	remote := remoteAt(prefix)
	remote.KeepLocal = new(int64(0))
	return remote
}

// coldReader knows nothing yet, and has no connection.
func coldReader(dir string) *daybook.Reader {
	return must(daybook.OpenReader(dir, daybook.ReadOptions{Connect: s3.Connect}))
}

func (b *bench) remoteCheck(server *s3test.Server) {
	local := b.history(historySpec{fullCommands, 8 * mebibyte, formPacked})
	remote := b.clone(local)
	defer os.RemoveAll(remote)
	must(daybook.Archive(b.ctx, remote, daybook.ArchiveOptions{Remote: allRemote("check")}))

	const rounds = 3
	var hashes [2]string
	replay := func(i int, dir string) trial {
		return func() time.Duration {
			return timed(func() {
				hashes[i] = must(coldReader(dir).Check(b.ctx, exchange.Definition(), daybook.CheckOptions{})).SHA256
			})
		}
	}
	before := server.Requests.Load()
	took, s := interleave(rounds, replay(0, local), replay(1, remote)), b.status(remote)
	same("the hash", hashes[1], hashes[0])
	t := b.report.table(fmt.Sprintf("The replay check over `packed`, with %v added to each request", remoteDelay), "archives", "segments in the bucket", "requests", "time")
	t.add("local", "0", "0", millis(took[0]))
	t.add("remote", fmt.Sprint(s.Input.Remote.Segments+s.Events.Remote.Segments), fmt.Sprint((server.Requests.Load()-before)/rounds), millis(took[1]))
	b.report.atMost("time of the replay check over remote `packed` ÷ local", ratio(took[1], took[0]), 1.5)
}

// remoteSegments needs two full segments of each log, since the first of inputs stays local.
func (b *bench) remoteSegments(server *s3test.Server) {
	binary, live := b.buildBinary(), b.load(market(2*fullCommands), fullSegment)
	defer os.RemoveAll(live)
	memory := b.report.table("Peak resident memory in MiB, with 64 MiB segments in a bucket and GOMAXPROCS=64", "codec", "`archive`", "`verify`", "`check`", "`cat`")
	seeks := b.report.table("Reading one record of a 64 MiB segment in a bucket, with a new reader", "codec, log", "most requests", "time")
	var highest float64
	var most int64
	for _, c := range []string{formGzip, formPacked} {
		dir := b.clone(live)
		commands := [][]string{{"archive", "--codec", c, "--remote", remoteAt(c).URL, "--keep-local", "0"}, {"verify"}, {"check"}, {"cat", "events"}}
		peaks, cells := make([]float64, len(commands)), []string{c}
		var running sync.WaitGroup
		for i, args := range commands {
			cmd := exec.Command(binary, args...)
			cmd.Env = append(os.Environ(), "GOMAXPROCS=64", "DAYBOOK_DIR="+dir)
			if running.Go(func() { peaks[i] = peakMemory(cmd) }); i == 0 {
				running.Wait() // the others read what it uploads, side by side
			}
		}
		running.Wait()
		for _, peak := range peaks {
			highest, cells = max(highest, peak), append(cells, fmt.Sprintf("%.1f", peak))
		}
		memory.add(cells...)

		status := b.status(dir)
		for i, log := range []daybook.LogStatus{status.Input, status.Events} {
			name := []string{"input", "events"}[i]
			requests, took := b.remoteSeeks(server, live, dir, name, log.Segments[1])
			seeks.add(c+", "+name, fmt.Sprint(requests), millis(took))
			most = max(most, requests)
		}
		check(os.RemoveAll(dir))
	}
	b.report.atMost("requests for one remote record ÷ 3", ratio(most, 3), 1)
	b.report.atMost("the highest peak of memory with a bucket ÷ 64 MiB", highest/64, 1)
}

// remoteSeeks reads a segment's first and last record, and some between. It returns the
// most requests that one took, and the median time.
func (b *bench) remoteSeeks(server *s3test.Server, live, dir, log string, segment daybook.Segment) (most int64, median time.Duration) {
	same("the place of the second segment of "+log, segment.Where, "remote")
	seqs, random := []uint64{segment.FirstSeq, segment.LastSeq}, rand.New(rand.NewPCG(1, 1))
	for range 5 {
		seqs = append(seqs, segment.FirstSeq+random.Uint64N(segment.LastSeq-segment.FirstSeq))
	}
	var took []time.Duration
	for _, seq := range seqs {
		before, began := server.Requests.Load(), time.Now()
		sum := b.scan(coldReader(dir), log, seq, seq)
		took = append(took, time.Since(began))
		// A request that was sent ahead and given up on counts too.
		time.Sleep(remoteDelay)
		most = max(most, server.Requests.Load()-before)
		same("the record", sum, b.scan(coldReader(live), log, seq, seq))
	}
	return most, quantile(took, 0.5)
}

// remoteDisk measures a journal's folder at two ages, with three snapshots kept.
func (b *bench) remoteDisk() {
	const snapshotEvery, short = 100_000, 300_000
	dir, opts := b.scratch(), manual(2*mebibyte)
	defer os.RemoveAll(dir)
	opts.Codec, opts.NoArchive, opts.Remote = formPacked, false, allRemote("disk")
	j := b.open(dir, opts)
	t := b.report.table("Disk use with `--keep-local 0`, 2 MiB segments and a snapshot every 100,000 commands", "commands", "history", "in the bucket", "the journal's folder")
	var used []int64
	var inputs []daybook.Input
	commands := 0
	for in := range market(10 * short) {
		if inputs = append(inputs, in); len(inputs) < snapshotEvery {
			continue
		}
		b.feed(j, slices.Values(inputs))
		must(j.Snapshot(b.ctx))
		if commands, inputs = commands+len(inputs), inputs[:0]; commands == short || commands == 10*short {
			must(j.Archive(b.ctx))
			used = append(used, folderSize(dir))
			var history, stored int64
			s := b.status(dir)
			for _, log := range []daybook.LogStatus{s.Input, s.Events} {
				history, stored = history+log.Live.Bytes+log.Archived.Bytes+log.Remote.Bytes, stored+log.Remote.StoredBytes
			}
			t.add(command.Count(commands), command.Size(history), command.Size(stored), command.Size(used[len(used)-1]))
		}
	}
	check(j.Close())
	b.report.atMost("local disk use with ten times the history", ratio(used[1], used[0]), 1.1)
}

func folderSize(dir string) (size int64) {
	check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += must(entry.Info()).Size()
		}
		return err
	}))
	return size
}

func (b *bench) buildBinary() string {
	if b.binary == "" {
		b.binary = filepath.Join(b.scratch(), "daybook")
		build := exec.Command("go", "build", "-o", b.binary, "./cmd/daybook")
		build.Dir, build.Stderr = "..", os.Stderr
		check(build.Run())
	}
	return b.binary
}
