package main

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/internal/tests/must"
)

// listACME is how the simulated market begins, and also the first command in the manual.
const (
	listACME = `{"type":"list","symbol":"ACME","tick":"0.01","lot":"1"}`
	realBid  = `{"type":"order","account":"alder","id":900000,"symbol":"ACME","side":"buy","price":"1","qty":"1"}`
)

var slowMarket = []string{"--simulate", "--simulate-rate", "1"}

// simulate starts a simulated market, and returns once it has sent some orders.
func (j journal) simulate() *service {
	j.t.Helper()
	s := j.serve(nil, "--simulate")
	began := s.status().Input.LastSeq
	s.until("the market trades", func() bool { return s.status().Input.LastSeq > began+10 })
	return s
}

func (j journal) post(commands ...string) {
	j.t.Helper()
	s := j.serve(nil, "--segment-size", "4KiB")
	s.submit(commands...)
	s.stop()
}

func (j journal) load(lines ...string) {
	j.t.Helper()
	j.start("load", "-", "--segment-size", "4KiB").send(lines...).hangUp().finish(0)
}

// forgetSimulation leaves the journal as a backup or an older release would have it.
func (j journal) forgetSimulation() {
	j.t.Helper()
	must.Succeed(j.t, os.RemoveAll(filepath.Join(j.dir, "SIMULATED")))
}

// rollBackTo puts a backup in place of the journal, and leaves the mark that the journal has now.
func (j journal) rollBackTo(backup string) {
	j.t.Helper()
	must.Succeed(j.t, os.Rename(filepath.Join(j.dir, "SIMULATED"), filepath.Join(backup, "SIMULATED")))
	must.Succeed(j.t, os.RemoveAll(j.dir))
	must.Succeed(j.t, os.Rename(backup, j.dir))
}

func (j journal) backUp() (dir string) {
	j.t.Helper()
	dir = filepath.Join(j.t.TempDir(), "backup")
	j.start("backup", "--to", dir).finish(0)
	return dir
}

// surround leaves a journal without a mark, in which a market ran before and after an order.
func (j journal) surround(order string) {
	j.t.Helper()
	s := j.simulate()
	s.submit(order)
	posted := s.status().Input.LastSeq
	s.until("the market trades on", func() bool { return s.status().Input.LastSeq > posted+200 })
	s.stop()
	j.forgetSimulation()
}

func (j journal) contents() map[string]string {
	j.t.Helper()
	files := map[string]string{}
	must.Succeed(j.t, filepath.WalkDir(j.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

func TestSimulationIsRefusedBesideRealOrders(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(journal){
		"posted": func(j journal) { j.post(listACME, realBid) },
		"loaded": func(j journal) { j.load(market(j.t, 50)...) },
		"posted, and then killed": func(j journal) {
			s := j.serve(nil, "--segment-size", "4KiB")
			s.submit(listX, bid(1))
			s.kill()
		},
		"posted after a simulation": func(j journal) {
			j.simulate().stop()
			j.post(realBid)
		},
		"loaded after a simulation": func(j journal) {
			j.simulate().stop()
			j.load(realBid + "\n")
		},
		"posted after a simulation was killed": func(j journal) {
			j.simulate().kill()
			j.post(realBid)
		},
		"loaded after a simulation was killed": func(j journal) {
			j.simulate().kill()
			j.load(realBid + "\n")
		},
		"posted to a copy of a simulation": func(j journal) {
			j.simulate().stop()
			j.forgetSimulation()
			j.post(realBid)
		},
		"a copy of a simulation that was posted to": func(j journal) {
			j.simulate().stop()
			j.post(strings.Replace(realBid, "alder", "A", 1))
			j.forgetSimulation()
		},
		"posted to after a fork": func(j journal) {
			j.simulate().stop()
			backup := j.backUp()
			j.simulate().kill()
			j.rollBackTo(backup)
			j.post(realBid)
		},
		"a copy with a real order in the middle": func(j journal) {
			j.surround(strings.Replace(realBid, "alder", "A", 1))
		},
		"a copy with a real order in the middle, under a name of the market's": func(j journal) { j.surround(realBid) },
		"posted to by an older release after a simulation": func(j journal) {
			j.simulate().stop()
			path := filepath.Join(j.dir, "SIMULATED")
			mark, err := os.ReadFile(path)
			must.Succeed(j.t, err)
			j.post(realBid)
			must.Succeed(j.t, os.WriteFile(path, mark, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJournal(t)
			prepare(j)
			before := j.contents()
			p := start(t, nil, j.serveArgs("--simulate")...)
			if line, _ := p.stdout.ReadString('\n'); line != "" {
				t.Fatalf("serve printed %q", line)
			}
			p.wait(2)
			p.wantStderr("real orders")
			if !maps.Equal(before, j.contents()) {
				t.Error("the journal's files have changed")
			}
		})
	}
}

func TestSimulationGoesOnWhereNothingIsReal(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(journal){
		"empty": func(j journal) { j.create() },
		"traded against": func(j journal) {
			s := j.serve(nil, slowMarket...)
			s.submit(listX, bid(1))
			s.stop()
		},
		"traded against, killed, and only looked at": func(j journal) {
			s := j.serve(nil, slowMarket...)
			s.submit(listX, bid(1))
			s.kill()
			j.serve(nil).stop()
		},
		"traded against, and forked": func(j journal) {
			s := j.serve(nil, slowMarket...)
			s.submit(listX, bid(1))
			s.stop()
			j.rollBackTo(j.backUp())
			j.serve(nil).stop()
		},
		"killed": func(j journal) { j.simulate().kill() },
		"a copy of two runs": func(j journal) {
			j.simulate().stop()
			j.simulate().stop()
			j.forgetSimulation()
		},
		"a copy": func(j journal) {
			j.simulate().stop()
			j.forgetSimulation()
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJournal(t)
			prepare(j)
			j.simulate().stop()
			j.sound()
		})
	}
}

func TestSimulationJudgesAJournalThatComesFromItsBucket(t *testing.T) {
	t.Parallel()
	bucket := s3test.Start()
	t.Cleanup(bucket.Close)
	var env []string
	for name, value := range bucket.Env() {
		env = append(env, name+"="+value)
	}
	resume := func(prefix string, more ...string) []string {
		return append([]string{"--remote", "s3://" + s3test.Bucket + "/" + prefix, "--s3-endpoint", bucket.URL, "--resume"}, more...)
	}
	for range 2 {
		s := newJournal(t).serve(env, resume("simulated", "--simulate")...)
		began := s.status().Input.LastSeq
		s.until("the market trades", func() bool { return s.status().Input.LastSeq > began+10 })
		s.stop()
	}

	// A run that is refused leaves the journal with its writer.
	s := newJournal(t).serve(env, resume("real", "--ack", "bucket")...)
	s.submit(listX, bid(1))
	for flag, want := range map[string]string{"--simulate": "real orders", "--id-window=7": "id window"} {
		p := start(t, env, newJournal(t).serveArgs(resume("real", flag)...)...)
		p.wait(2)
		p.wantStderr(want)
	}
	s.submit(bid(2))
	s.stop()
}
