// Bench runs Daybook side by side with its baselines and peers, and prints each ratio
// beside its target. docs/benchmarks.md gives the method and the latest results.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"runtime/trace"
	"time"

	"golang.org/x/sys/unix"
)

// A bench is one run.
type bench struct {
	ctx context.Context
	// dir is scratch space on the disk under test, and data holds the order flow.
	dir, data string
	growth    bool
	// profile is the file for a CPU profile, or "", and binary is the daybook program, once it is built.
	profile, binary string
	report          report
	histories       map[historySpec]string
}

var sections = []struct {
	name string
	run  func(*bench)
}{
	{"sizes", (*bench).sizes},
	{"sizes/records", (*bench).recordSizes},
	{"archive", (*bench).archiving},
	{"scan", (*bench).scanning},
	{"json", (*bench).jsonSpeeds},
	{"check", (*bench).checking},
	{"past", (*bench).past},
	{"jobs", (*bench).checkJobs},
	{"digest", (*bench).digests},
	{"appends", (*bench).appends},
	{"aeron", (*bench).aeron},
	{"ownership", (*bench).ownership},
	{"reads", (*bench).peerReads},
	{"throughput", (*bench).throughput},
	{"latency", (*bench).latency},
	{"freeze", (*bench).freeze},
	{"backlog", (*bench).backlog},
	{"keys", (*bench).keys},
	{"timers", (*bench).timers},
	{"http", (*bench).serving},
	{"restart", (*bench).restart},
	{"memory", (*bench).memory},
	{"export", (*bench).exporting},
	{"remote", (*bench).remote},
	{"encryption", (*bench).encryption},
	{"tail", (*bench).tail},
	{"cluster/orders", (*bench).clusterOrders},
	{"cluster/submit", (*bench).clusterSubmit},
	{"cluster/batches", (*bench).clusterBatches},
	{"cluster/failover", (*bench).failover},
	{"cluster/elections", (*bench).needlessElections},
	{"cluster/handover", (*bench).handover},
	{"cluster/join", (*bench).join},
}

func main() {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(runRole(role))
	}
	log := log.New(os.Stderr, "", 0) // a peer changes the default logger
	scratch := flag.String("dir", os.TempDir(), "work in a new folder under this one, which must be on a real disk")
	only := flag.String("run", "", "run only the sections whose names match this pattern")
	docs := flag.String("write", "", "also put the results into benchmarks.md and benchmarks.svg in this folder")
	growth := flag.Bool("growth", false, "also measure memory with ten times the history, which takes three minutes more")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file, and one for each Daybook node of a cluster beside it")
	traceFile := flag.String("trace", "", "write an execution trace to this file, for go tool trace")
	flag.Parse()
	if os.Getenv("DAYBOOK_DATA") == "" {
		log.Fatal("set DAYBOOK_DATA to the folder with LOBSTER's AAPL and AMZN message files")
	}
	var disk unix.Statfs_t
	if check(unix.Statfs(*scratch, &disk)); disk.Type == unix.TMPFS_MAGIC {
		log.Fatalf("%s is in memory, where a sync costs nothing: name a folder on a disk with -dir or TMPDIR", *scratch)
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	if *traceFile != "" {
		check(trace.Start(must(os.Create(*traceFile))))
		defer trace.Stop()
	}

	b := &bench{
		ctx: context.Background(), data: os.Getenv("DAYBOOK_DATA"), growth: *growth, profile: *profile,
		dir: must(os.MkdirTemp(*scratch, "daybook-bench-")), histories: map[historySpec]string{},
	}
	defer os.RemoveAll(b.dir)
	began, pattern := time.Now(), must(regexp.Compile(*only))
	for _, s := range sections {
		if pattern.MatchString(s.name) {
			log.Printf("%4.0f s  %s", time.Since(began).Seconds(), s.name)
			known := len(b.report.targets)
			s.run(b)
			for _, t := range b.report.targets[known:] {
				log.Printf("        %s: %s (%s)", t.what, times(t.ratio), t.goal())
			}
		}
	}
	text := b.report.markdown(time.Since(began))
	fmt.Print(text)
	if *docs != "" {
		replaceResults(filepath.Join(*docs, "benchmarks.md"), text)
		check(os.WriteFile(filepath.Join(*docs, "benchmarks.svg"), []byte(b.report.chart()), 0o644))
	}
}

// scratch returns a new empty folder.
func (b *bench) scratch() string { return must(os.MkdirTemp(b.dir, "")) }

// must and check end the run at the first error: no figure is worth having after one.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
