package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"filippo.io/age"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/keyring"
	"github.com/daybook/daybook/s3"
)

// An uploaded is a journal of which all that can be is only in the bucket.
type uploaded struct {
	name, dir string
	keys      daybook.Keyring
}

// reader knows nothing yet, and has no connection.
func (u uploaded) reader() *daybook.Reader {
	return must(daybook.OpenReader(u.dir, daybook.ReadOptions{Connect: s3.Connect, Keyring: u.keys}))
}

func (b *bench) encryption() {
	server := startBucket()
	defer server.Close()
	own, recovery := must(age.GenerateHybridIdentity()), must(age.GenerateHybridIdentity())
	keys := must(keyring.Parse([]byte(own.String()), keyring.Options{Recipients: []string{recovery.Recipient().String()}}))

	const rounds = 3
	t := b.report.table(fmt.Sprintf("A bucket with 8 MiB segments, and %v added to each request", remoteDelay),
		"codec, objects", "requests of the replay check", "its time", "most requests for one record, with a new reader")
	var slowest float64
	var most int64
	for _, form := range []string{formGzip, formPacked} {
		local := b.history(historySpec{fullCommands, 8 * mebibyte, form})
		journals := []uploaded{{"clear", b.clone(local), nil}, {"encrypted", b.clone(local), keys}}
		var hashes [2]string
		var requests [2]int64
		replay := func(i int) trial {
			to := allRemote(form + "-" + journals[i].name)
			to.Keyring = journals[i].keys
			must(daybook.Archive(b.ctx, journals[i].dir, daybook.ArchiveOptions{Remote: to}))
			return func() time.Duration {
				before := server.Requests.Load()
				defer func() { requests[i] = server.Requests.Load() - before }()
				return timed(func() {
					hashes[i] = must(journals[i].reader().Check(b.ctx, exchange.Definition(), daybook.CheckOptions{})).SHA256
				})
			}
		}
		took := interleave(rounds, replay(0), replay(1))
		same("the hash", hashes[1], hashes[0])
		for i, u := range journals {
			seek := b.mostRequests(server, u, local)
			t.add(form+", "+u.name, fmt.Sprint(requests[i]), millis(took[i]), fmt.Sprint(seek))
			most = max(most, seek)
			check(os.RemoveAll(u.dir))
		}
		slowest = max(slowest, ratio(took[1], took[0]))
	}
	b.report.atMost("requests for one encrypted remote record ÷ 3", ratio(most, 3), 1)
	b.report.atMost("time of the replay check from an encrypted bucket ÷ a clear one", slowest, 1.15)
}

// mostRequests reads the first and the last record of a remote segment of each log, and some between.
func (b *bench) mostRequests(server *s3test.Server, u uploaded, local string) (most int64) {
	status, random := b.status(u.dir), rand.New(rand.NewPCG(1, 1))
	for log, segment := range map[string]daybook.Segment{"input": status.Input.Segments[1], "events": status.Events.Segments[1]} {
		same("the place of the second segment of "+log, segment.Where, "remote")
		seqs := []uint64{segment.FirstSeq, segment.LastSeq}
		for range 8 {
			seqs = append(seqs, segment.FirstSeq+random.Uint64N(segment.LastSeq-segment.FirstSeq))
		}
		for _, seq := range seqs {
			before := server.Requests.Load()
			sum := b.scan(u.reader(), log, seq, seq)
			time.Sleep(remoteDelay) // a request that was sent ahead and given up on counts too
			most = max(most, server.Requests.Load()-before)
			same("the record", sum, b.scan(coldReader(local), log, seq, seq))
		}
	}
	return most
}
