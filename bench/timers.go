package main

import (
	"fmt"
	"os"
	"time"

	"github.com/daybook/daybook/internal/exchange"
)

// timers measures how long after an order's expiry a follower gets its event, on an idle journal.
func (b *bench) timers() {
	const orders, lifetime, bound = 200, 20 * time.Millisecond, 10 * time.Millisecond
	dir := b.scratch()
	defer os.RemoveAll(dir)
	j := b.open(dir, manual(fullSegment))
	defer j.Close()
	submit := func(text string) uint64 {
		entry := must(exchange.ParseJSON([]byte(text)))
		return must(j.Submit(b.ctx, entry.Command.Append(nil))).Events[0].Seq
	}
	submit(`{"type":"list","symbol":"ACME","tick":"0.01","lot":"1"}`)

	settle()
	var late []time.Duration
	for id := 1; len(late) < orders; id++ {
		expires := time.Now().Add(lifetime)
		accepted := submit(fmt.Sprintf(`{"type":"order","account":"T","id":%d,"symbol":"ACME","side":"buy","price":"1","qty":"1","expires":%q}`,
			id, expires.UTC().Format(time.RFC3339Nano)))
		for event, err := range j.Reader().FollowEvents(b.ctx, accepted+1) {
			check(err)
			late = append(late, time.Since(expires))
			same("whether the event is that of the expiry", event.Time.Before(expires), false)
			break
		}
	}
	t := b.report.table("From a timer's time until its event is durable and read, on an idle journal", "p50", "p99", "latest")
	t.add(millis(quantile(late, 0.5)), millis(quantile(late, 0.99)), millis(quantile(late, 1-1.0/orders)))
	b.report.atMost("p99 of how late a timer is ÷ 10 ms", ratio(quantile(late, 0.99), bound), 1)
}
