package main

import (
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"
)

const recordSize = 64

// A load is so many writers, which each append so many times, so many records at a time.
type load struct {
	name                      string
	writers, appends, records int
}

func (l load) total() int { return l.writers * l.appends * l.records }

// run makes a log in dir and times the load on it. Making and closing it are not timed.
func (l load) run(p peer, dir string) time.Duration {
	noise := make([]byte, l.records*recordSize)
	must(rand.NewChaCha8([32]byte{1}).Read(noise))
	records := slices.Collect(slices.Chunk(noise, recordSize))
	add, closeLog := p.create(dir, l.total()*(recordSize+16)+mebibyte)
	defer func() { check(closeLog()) }()
	return timed(func() {
		var writers sync.WaitGroup
		for range l.writers {
			writers.Go(func() {
				for range l.appends {
					add(records)
				}
			})
		}
		writers.Wait()
	})
}

func (b *bench) appends() {
	all := slices.Concat([]peer{daybookPeer}, peers, []peer{barePeer})
	rows := make([][]string, len(all))
	head := []string{"log"}
	for _, c := range []struct {
		load
		bound float64
	}{{load{"one writer", 1, 1000, 1}, 1}, {load{"64 writers", 64, 400, 1}, 1.2}, {load{"batches of 1,000", 1, 300, 1000}, 1.1}} {
		var trials []trial
		for _, p := range all {
			l := c.load
			switch grouped := p.name == daybookPeer.name || p.name == pebbleName; {
			case p.name == barePeer.name && l.writers > 1:
				continue
			case l.writers > 1 && !grouped:
				l.appends /= 50 // it syncs once for each, and would take minutes
			}
			trials = append(trials, func() time.Duration {
				dir := b.scratch()
				defer os.RemoveAll(dir)
				return l.run(p, dir) * time.Duration(c.appends/l.appends)
			})
		}
		took := interleave(9, trials...)
		for i := range all {
			if rows[i] = append(rows[i], ""); i < len(took) {
				rows[i][len(head)-1] = perSecond(c.total(), took[i])
			}
		}
		head = append(head, c.name)
		if c.total() == c.appends {
			b.report.atLeast("durable appends, one writer ÷ bare write and fdatasync", ratio(took[len(all)-1], took[0]), 0.9)
		}
		rival, theirs := "the fastest peer", slices.Min(took[1:1+len(peers)])
		if c.records > 1 {
			rival, theirs = "Pebble", took[slices.IndexFunc(all, func(p peer) bool { return p.name == pebbleName })]
		}
		b.report.atLeast("durable appends, "+c.name+" ÷ "+rival, ratio(theirs, took[0]), c.bound)
	}
	t := b.report.table("Durable appends of 64 bytes: records a second", head...)
	for i, p := range all {
		t.add(append([]string{p.name}, rows[i]...)...)
	}
}

// peerReads times opening a log, reading it through and closing it.
func (b *bench) peerReads() {
	all, fill := append([]peer{daybookPeer}, peers...), load{writers: 1, appends: 1100, records: 1000}
	var trials []trial
	for _, p := range all {
		dir := b.scratch()
		defer os.RemoveAll(dir)
		fill.run(p, dir)
		trials = append(trials, func() time.Duration {
			return timed(func() {
				bytes := 0
				p.read(dir, func(data []byte) { bytes += len(data) })
				same("the bytes that "+p.name+" read", bytes, fill.total()*recordSize)
			})
		})
	}
	took := interleave(3, trials...)
	t := b.report.table("Opening a log and reading 1,100,000 records of 64 bytes", "log", "time", "records a second")
	for i, p := range all {
		t.add(p.name, millis(took[i]), perSecond(fill.total(), took[i]))
	}
	b.report.atLeast("sequential reads ÷ the fastest peer", ratio(slices.Min(took[1:]), took[0]), 4)
}
