package main

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	service "github.com/daybook/daybook/client"
	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/internal/digest"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/server"
)

// digests measures what the running digest keeps, and a service's first answer after a start, which is its slowest.
func (b *bench) digests() {
	const short, every, recent = 500_000, 50_000, 50_000
	def, lengths := exchange.Definition(), []int{short, 10 * short}
	var kept, archives [2]int64
	var trials []trial
	for i, commands := range lengths {
		dir, r := b.archivedHistory(def, commands, every, 0, formPacked)
		defer os.RemoveAll(dir)
		s := b.status(dir)
		archives[i] = s.Input.Archived.StoredBytes + s.Events.Archived.StoredBytes
		kept[i] = must(os.Stat(filepath.Join(dir, digest.FileName))).Size()
		j := b.open(dir, manual(4*mebibyte))
		b.feed(j, market(recent))
		check(j.Close())

		want := must(r.Digest(b.ctx))
		served := func() time.Duration {
			j := b.open(dir, manual(4*mebibyte))
			defer j.Close()
			handler := must(server.New(b.ctx, j, def, server.Options{}))
			defer handler.Close()
			web := httptest.NewServer(handler)
			defer web.Close()
			c := must(service.New(web.URL, service.Options{}))
			return timed(func() { same("the digest", must(c.Digest(b.ctx)), want) })
		}
		trials = append(trials, served, func() time.Duration { return timed(func() { must(r.Digest(b.ctx)) }) })
	}
	took := interleave(5, trials...)
	t := b.report.table(fmt.Sprintf("The digest, with %s inputs after the checkpoint", command.Count(recent)),
		"history", "`packed` archives", "kept for the digest", "the route, after a start", "hashing all history")
	for i, commands := range lengths {
		t.add(command.Count(commands), command.Size(archives[i]), command.Size(kept[i]), millis(took[2*i]), millis(took[2*i+1]))
	}
	b.report.atMost("size of the archives with what is kept for the digest ÷ without", 1+ratio(kept[0], archives[0]), 1.01)
	b.report.atMost("time of the digest's route with ten times the history", ratio(took[2], took[0]), 1.2)
}
