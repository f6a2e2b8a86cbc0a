package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/retry"
)

// A published is a record in the topic, and the event that its headers name.
type published struct {
	*kgo.Record
	daybook.Checkpoint
	// hasChecksum is false for a record from release 1.
	hasChecksum bool
}

func readHeaders(record *kgo.Record) published {
	seq, _ := strconv.ParseUint(header(record, seqHeader), 10, 64) // 0 is no event's
	checksum, err := strconv.ParseUint(header(record, checksumHeader), 16, 32)
	return published{record, daybook.Checkpoint{Journal: header(record, journalHeader), Seq: seq, Checksum: uint32(checksum)}, err == nil}
}

func header(record *kgo.Record, key string) string {
	for _, h := range record.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

// checkHistory gives [ErrDiverged] if the topic has an event under this journal's id that the
// journal has not. Consumers would drop the journal's own event of that seq as a repeat.
//
// A partition whose end is unknown is left for the next connection, since it is failing.
func (s *sender) checkHistory(ctx context.Context, c *connection, ends []int64) error {
	// This may go back to old events, and must not wait for a bucket that is away.
	ctx = retry.WithPatience(ctx, 0)
	brief, cancel := context.WithTimeout(ctx, s.timing.try/6)
	defer cancel()
	for partition, end := range ends {
		if end <= 0 || s.checked[partition] == end {
			continue
		}
		newest, err := s.newestOfHistory(ctx, c, int32(partition), end)
		if errors.Is(err, errUnreadable) {
			return nil
		}
		switch {
		case err != nil, newest.Record == nil:
		case newest.Seq > s.acked.Load():
			err = s.checkRecord(ctx, newest)
		default:
			err = s.checkRecord(brief, newest)
		}
		if err != nil {
			return err
		}
		s.checked[partition] = end
	}
	return nil
}

// newestOfHistory returns a partition's newest record that claims to be in this journal's history,
// or the zero value. That is usually its last. Behind another journal's records, or those that a
// fork has left behind, it takes a binary search.
func (s *sender) newestOfHistory(ctx context.Context, c *connection, partition int32, end int64) (newest published, _ error) {
	for low, high, offset := int64(0), end, end-1; low < high; offset = low + (high-low)/2 {
		records, err := c.fetch(ctx, partition, offset)
		if err != nil {
			return published{}, err
		}
		found := false
		for _, record := range slices.Backward(records) {
			p := readHeaders(record)
			if p.Seq > 0 && p.Seq <= sharedWith(s.info, p.Journal) {
				newest, found = p, true
				break
			}
		}
		switch {
		case found:
			low = max(newest.Offset, offset) + 1
		case len(records) == 0: // retention has deleted it, and all before it
			low = offset + 1
		default:
			high = offset
		}
	}
	return newest, nil
}

// checkRecord compares running checksums, which cover all earlier events too. Unlike values,
// they stay the same when a program changes how it encodes its events.
func (s *sender) checkRecord(ctx context.Context, p published) error {
	own, err := s.reader.CheckpointAt(ctx, p.Seq)
	isNew := p.Seq > s.acked.Load()
	differs := p.hasChecksum && own.Checksum != p.Checksum
	if err == nil && !p.hasChecksum && isNew {
		differs, err = s.hasOtherValue(ctx, p)
	}
	switch {
	case errors.Is(err, daybook.ErrPastEnd) && s.isForked(ctx, p.Checkpoint):
		return s.diverged(p, "which this journal has not")
	case errors.Is(err, daybook.ErrPastEnd):
		return fmt.Errorf("the Kafka topic %s has event %d, which the event log has not: "+
			"open the journal for writing, which regenerates what a power cut has lost", s.opts.Topic, p.Seq)
	case isDamage(err), errors.Is(err, daybook.ErrPruned), err != nil && !isNew:
		// The follower reports damage when it comes to it, and old events hold up no new ones.
		return nil
	case err != nil:
		return fmt.Errorf("cannot compare event %d with the Kafka topic %s: %w", p.Seq, s.opts.Topic, err)
	case differs:
		return s.diverged(p, "and this journal has other events up to that seq")
	}
	return nil
}

// isForked tells an event that is lost from one that a writer may yet regenerate.
func (s *sender) isForked(ctx context.Context, at daybook.Checkpoint) bool {
	events, err := s.reader.Subscribe(ctx, at)
	if err == nil {
		events.Close()
	}
	_, forked := errors.AsType[*daybook.ForkError](err)
	return forked
}

// hasOtherValue is for a record without a checksum. A value that is never the same twice, such
// as an encrypted one, shows nothing.
func (s *sender) hasOtherValue(ctx context.Context, p published) (bool, error) {
	s.encoding.Lock()
	defer s.encoding.Unlock()
	for event, err := range s.reader.Events(ctx, p.Seq) {
		if err != nil {
			return false, err
		}
		first, errFirst := s.opts.Value(nil, event)
		first = bytes.Clone(first)
		second, errSecond := s.opts.Value(nil, event)
		return errFirst == nil && errSecond == nil && bytes.Equal(first, second) && !bytes.Equal(first, p.Value), nil
	}
	return false, nil
}

func (s *sender) diverged(p published, how string) error {
	return fmt.Errorf("%w: the topic %s has event %d of journal %s, %s. The journal's folder was rolled back or copied, "+
		"so consumers would drop its new events as repeats. Go back to the newer folder if there is one. "+
		"Otherwise publish to a new topic, and let consumers start afresh from it",
		ErrDiverged, s.opts.Topic, p.Seq, p.Journal, how)
}
