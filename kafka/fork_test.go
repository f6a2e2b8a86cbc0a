package kafka

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
)

// switchTo makes dir, which has the first n events, the rig's journal.
func (r *rig) switchTo(dir string, n int) {
	r.Helper()
	must.Succeed(r, r.journal.Close())
	journal, err := daybook.Open(r.Context(), dir, definition, daybook.Options{SegmentSize: 64 << 10, Logger: r.opts.Logger})
	must.Succeed(r, err)
	r.dir, r.journal, r.reader, r.events = dir, journal, journal.Reader(), r.events[:n]
}

func (r *rig) backUp() (dir string) {
	r.Helper()
	dir = filepath.Join(r.TempDir(), "backup")
	_, err := r.reader.Backup(r.Context(), dir, daybook.BackupOptions{})
	must.Succeed(r, err)
	return dir
}

// copyFolder copies the journal behind Daybook's back, as a disk's snapshot does.
func (r *rig) copyFolder() (dir string) {
	r.Helper()
	must.Succeed(r, r.journal.Close())
	dir = fixture.CloneDir(r.T, r.dir)
	r.switchTo(r.dir, len(r.events))
	return dir
}

// fillDifferently adds n events that no other history has, and returns them.
func (r *rig) fillDifferently(n int) (events []string) {
	r.Helper()
	for i := range n {
		events = append(events, fmt.Sprintf("k%d:%s", i%7, rand.Text()))
	}
	r.submit(events...)
	return events
}

// wantOnce follows the documented rule for dropping repeats, and wants each of the events once.
func (r *rig) wantOnce(events ...[]string) {
	r.Helper()
	type source struct {
		journal   string
		partition int32
	}
	highest := map[source]uint64{}
	var got []string
	for _, record := range r.consume() {
		from := source{header(record, "journal"), record.Partition}
		var seq uint64
		must.Get(fmt.Sscan(header(record, "seq"), &seq))
		if seq > highest[from] {
			highest[from], got = seq, append(got, string(record.Value))
		}
	}
	want := slices.Concat(events...)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		r.Fatalf("a consumer keeps %d events, and not the %d that were written; the log has:\n%s", len(got), len(want), r.log)
	}
}

// wantDiverged runs a publisher, which must stop without sending anything.
func (r *rig) wantDiverged() {
	r.Helper()
	records, cursor := len(r.consume()), max(r.cursor(), 0)
	p := r.start()
	r.await("the publisher to stop or to send", func() bool { return p.Err() != nil || len(r.consume()) != records })
	must.Fail(r, p.Err(), ErrDiverged, "rolled back", "new topic")
	r.wantRecords(records)
	r.wantCursor(cursor)
}

func TestEachEventIsSeenOnceAfterABackupIsPutInPlace(t *testing.T) {
	r := newRig(t)
	r.publish(20)
	r.fill(10)
	backup := r.backUp()
	r.publish(40)
	written := slices.Clone(r.events)

	// The second backup is of a fork, so its history has three writers.
	for shared := 30; shared <= 35; shared += 5 {
		r.switchTo(backup, shared)
		written = append(written, r.fillDifferently(5)...)
		backup = r.backUp()
		written = append(written, r.fillDifferently(50)...)
		r.publish(0)
		r.wantOnce(written)
	}
}

func TestNoEventCountsTwiceAfterARestore(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"the cursor is kept":    func(*rig) {},
		"the cursor is lost":    func(r *rig) { must.Succeed(r, r.reader.DropCursor(r.Context(), "kafka")) },
		"the cursor is behind":  func(r *rig) { must.Succeed(r, r.reader.SetCursor(r.Context(), "kafka", 7)) },
		"the cursor is unnamed": (*rig).asInRelease1,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.publish(30)
			r.publish(30)
			old, restored := slices.Clone(r.events), filepath.Join(t.TempDir(), "restored")
			_, err := r.reader.Restore(t.Context(), restored, definition, daybook.RestoreOptions{UntilSeq: new(uint64(1))})
			must.Succeed(r, err)
			r.switchTo(restored, 30)
			change(r)
			added := r.fillDifferently(10)
			r.publish(0)
			r.wantOnce(old, added)
		})
	}
}

func TestAnAncestorsRecordsVouchOnlyForWhatIsShared(t *testing.T) {
	r := newRig(t)
	r.publish(30)
	backup := r.backUp()
	r.publish(40)
	old := slices.Clone(r.events)
	r.switchTo(backup, 30)
	added := r.fillDifferently(10)
	r.opts.Topic = "second"
	r.publish(0)

	r.asInRelease1()
	r.opts.Topic = topic
	added = append(added, r.fillDifferently(1)...)
	r.publish(0)
	r.wantOnce(old, added)
}

func TestAnEarlierTopicGoesOnFromTheFork(t *testing.T) {
	r := newRig(t)
	r.publish(30)
	r.publish(30)
	r.opts.Topic = "second"
	r.publish(0)
	old, restored := slices.Clone(r.events), filepath.Join(t.TempDir(), "restored")
	_, err := r.reader.Restore(t.Context(), restored, definition, daybook.RestoreOptions{UntilSeq: new(uint64(1))})
	must.Succeed(r, err)
	r.switchTo(restored, 30)
	added := r.fillDifferently(50)
	r.opts.Topic = topic
	r.publish(0)
	r.wantOnce(old, added)
	r.wantRecords(60 + 50)
}

func TestARolledBackFolderStopsThePublisher(t *testing.T) {
	for name, goOn := range map[string]func(*rig){
		"before any input":          func(*rig) {},
		"still behind the topic":    func(r *rig) { r.fillDifferently(5) },
		"past the topic":            func(r *rig) { r.fillDifferently(100) },
		"with the same last events": func(r *rig) { r.fillDifferently(1); r.fill(100) },
		"with the cursor at the end": func(r *rig) {
			r.fillDifferently(100)
			must.Succeed(r, r.reader.SetCursor(r.Context(), "kafka", 130))
		},
		"and forked too late": func(r *rig) { r.fillDifferently(20); r.switchTo(r.backUp(), 50) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.publish(30)
			old := r.copyFolder()
			r.publish(40)
			r.publish(10)
			r.switchTo(old, 30)
			goOn(r)
			r.wantDiverged()

			r.opts.Topic = "second"
			r.publish(0)
			r.wantOnce(r.events)
		})
	}
}

// produce puts one record for each value into the topic, as release 1 or another journal would.
func (r *rig) produce(journal string, values []string) {
	r.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.opts.Brokers...), kgo.DisableClientMetrics(), kgo.DisableIdempotentWrite())
	must.Succeed(r, err)
	defer client.Close()
	for i, value := range values {
		must.Succeed(r, client.ProduceSync(r.Context(), &kgo.Record{Topic: r.opts.Topic, Value: []byte(value), Headers: []kgo.RecordHeader{
			{Key: "journal", Value: []byte(journal)}, {Key: "seq", Value: fmt.Append(nil, i+1)},
		}}).FirstErr())
	}
}

func TestARollbackShowsBehindAnotherJournalsRecords(t *testing.T) {
	r := newRig(t, kfake.DefaultNumPartitions(1))
	r.publish(30)
	old := r.copyFolder()
	r.publish(40)
	r.produce("another", make([]string, 9))
	r.switchTo(old, 30)
	r.fillDifferently(100)
	r.wantDiverged()
}

func TestRecordsOfRelease1AreComparedByTheirValues(t *testing.T) {
	upgrade := func(t *testing.T, last string) *rig {
		r := newRig(t, kfake.SeedTopics(1, topic))
		r.fill(10)
		r.produce(must.Get(r.reader.Info(t.Context())).Journal, append(r.events[:4:4], last))
		return r
	}
	t.Run("the same", func(t *testing.T) { upgrade(t, "k5:event 5").publish(0) })
	t.Run("another", func(t *testing.T) { upgrade(t, "k5:another").wantDiverged() })
	t.Run("never the same twice", func(t *testing.T) {
		r := upgrade(t, rand.Text())
		r.opts.Value = func(dst []byte, _ daybook.Event) ([]byte, error) { return append(dst, rand.Text()...), nil }
		r.publish(0)
	})
}

func TestANewEncodingIsNoRollback(t *testing.T) {
	r := newRig(t)
	r.publish(30)
	must.Succeed(r, r.reader.SetCursor(t.Context(), "kafka", 10))
	r.opts.Value = func(dst []byte, event daybook.Event) ([]byte, error) { return fmt.Appendf(dst, "%q", event.Data), nil }
	r.publish(10)
	r.wantRecords(30 + 30)
}
