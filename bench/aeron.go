package main

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/seglog"
)

const (
	aeronVersion = "1.47.4"
	aeronSHA256  = "3c7737bdc458235ac825a9eb372cfbc02144f739f33d9329acf18efa83bc4e07"
)

//go:embed aeron/Harness.java
var aeronHarness []byte

// A numberedLog makes a log in dir of records that are numbered from 1, and reads it back. It waits for the disk
// after every waitEvery records, or only at the end if that is 0.
type numberedLog func(dir string, records, waitEvery int) (write, replay time.Duration, sum int)

// aeron compares seglog with Aeron Archive, over enough records to fill several segments of each.
func (b *bench) aeron() {
	const streamed, batched, batch, rounds = 5_000_000, 1_000_000, 1000, 7
	theirs, stop := b.startAeron()
	defer stop()
	names, logs := []string{daybookPeer.name, "Aeron Archive"}, []numberedLog{b.numberedSeglog, theirs}

	var trials []trial
	var replays [2][]time.Duration
	for i, log := range logs {
		turn := func(records, waitEvery int) (write, replay time.Duration) {
			dir := b.scratch()
			defer os.RemoveAll(dir)
			settle()
			write, replay, sum := log(dir, records, waitEvery)
			same("the sum that "+names[i]+" replayed", sum, records*(records+1)/2)
			return write, replay
		}
		turn(streamed, 0) // for Java to compile its code
		trials = append(trials, func() time.Duration {
			write, replay := turn(streamed, 0)
			replays[i] = append(replays[i], replay)
			return write
		}, func() time.Duration {
			write, _ := turn(batched, batch)
			return write
		})
	}
	took := interleave(rounds, trials...)
	t := b.report.table("Beside Aeron Archive: records of 64 bytes a second", "log",
		"appended without waiting, until all are durable", "appended in durable batches of "+command.Count(batch), "replayed")
	for i, name := range names {
		t.add(name, perSecond(streamed, took[2*i]), perSecond(batched, took[2*i+1]), perSecond(streamed, quantile(replays[i], 0.5)))
	}
	b.report.atLeast("appends that do not wait, until all are durable ÷ Aeron Archive", ratio(took[2], took[0]), 1.1)
	b.report.atLeast("replay ÷ Aeron Archive", ratio(quantile(replays[1], 0.5), quantile(replays[0], 0.5)), 1)
}

func (b *bench) numberedSeglog(dir string, records, waitEvery int) (write, replay time.Duration, sum int) {
	noise := make([]byte, 1000*recordSize)
	must(rand.NewChaCha8([32]byte{1}).Read(noise))
	batch := slices.Collect(slices.Chunk(noise, recordSize))
	log := must(seglog.Open(dir, seglog.Options{}))
	defer func() { check(log.Close()) }()

	began := time.Now()
	var last seglog.Pending
	for sent := 0; sent < records; {
		for _, data := range batch {
			sent++
			binary.LittleEndian.PutUint64(data, uint64(sent))
		}
		if waitEvery > 0 && sent%waitEvery == 0 {
			must(log.Append(batch...))
		} else {
			last = must(log.Enqueue(batch...))
		}
	}
	must(last.Wait(b.ctx))
	write, began = time.Since(began), time.Now()
	for record, err := range log.Records(b.ctx, 1) {
		check(err)
		sum += int(binary.LittleEndian.Uint64(record.Data))
	}
	return write, time.Since(began), sum
}

// startAeron runs the harness, which sleeps between its turns.
func (b *bench) startAeron() (_ numberedLog, stop func()) {
	dir, sharedMemory := b.scratch(), must(os.MkdirTemp("/dev/shm", "daybook-bench-"))
	source, logFile := filepath.Join(dir, "Harness.java"), filepath.Join(dir, "log")
	check(os.WriteFile(source, aeronHarness, 0o600))
	args := []string{"-Dagrona.disable.bounds.checks=true", "-cp", aeronJar(dir)}
	for _, pkg := range []string{"jdk.internal.misc", "sun.nio.ch", "java.util.zip"} {
		args = append(args, "--add-opens", "java.base/"+pkg+"=ALL-UNNAMED")
	}
	java := startProcess(exec.Command("java", append(args, source, filepath.Join(sharedMemory, "aeron"))...), logFile)
	answers := bufio.NewReader(java.out)
	turn := func(dir string, records, waitEvery int) (write, replay time.Duration, sum int) {
		stuck := time.AfterFunc(patience, func() { java.end(syscall.SIGKILL) })
		defer stuck.Stop()
		fmt.Fprintf(java.in, "%s\n%d %d\n", dir, records, waitEvery) // a failure shows below
		if _, err := fmt.Fscanln(answers, &write, &replay, &sum); err != nil {
			panic(fmt.Sprintf("Aeron's harness gave no answer: %v\n%s", err, must(os.ReadFile(logFile))))
		}
		return write, replay, sum
	}
	return turn, func() {
		java.end(syscall.SIGKILL)
		check(os.RemoveAll(sharedMemory))
	}
}

// aeronJar has Maven put the jar in dir, from its cache if that has it.
func aeronJar(dir string) string {
	fetch := exec.Command("mvn", "--batch-mode", "--quiet", "dependency:copy", "-Dartifact=io.aeron:aeron-all:"+aeronVersion, "-DoutputDirectory="+dir)
	fetch.Dir = dir
	if out, err := fetch.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("fetch Aeron %s, which needs mvn and a JDK from version 17 on: %v\n%s", aeronVersion, err, out))
	}
	jar := filepath.Join(dir, "aeron-all-"+aeronVersion+".jar")
	same("the SHA-256 of "+jar, fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(jar)))), aeronSHA256)
	return jar
}
