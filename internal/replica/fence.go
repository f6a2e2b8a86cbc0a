package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// claimRounds bounds the attempts to get ahead of another writer.
	claimRounds = 12
	// readBackBytes is how much of an entry is read back.
	readBackBytes = 64 << 10
)

// errTaken means that a slot holds what someone else has put there.
var errTaken = errors.New("the slot is taken")

// A fence writes slots so that only one writer can have each.
type fence struct {
	shelf
	// blind says that the bucket has no conditional writes, so that a look before each write has to do.
	blind atomic.Bool
}

// put fills an empty slot, or gives errTaken. After a failure it may be called again with the same
// bytes, since it takes a slot that holds them for its own. Unless trusting, it reads the slot back.
func (f *fence) put(ctx context.Context, number uint64, object []byte, trusting bool) error {
	key, size := f.slotKey(number), int64(len(object))
	client, err := f.client, errors.ErrUnsupported
	if isClaim(object) { // it is told by its size, and holds only a random number
		client = client.InClear()
	}
	if !f.blind.Load() {
		err = client.WriteNew(ctx, key, bytes.NewReader(object), size)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		f.blind.Store(true)
		if err = f.compare(ctx, number, object); !errors.Is(err, remote.ErrNoObject) && !errors.Is(err, errNotKept) {
			return err
		}
		err, trusting = client.Write(ctx, key, bytes.NewReader(object), size), false
	}
	if err == nil && trusting || err != nil && !errors.Is(err, remote.ErrExists) {
		return err
	}
	if err == nil && f.endsWith(ctx, key, object) {
		return nil
	}
	if err = f.compare(ctx, number, object); errors.Is(err, errNotKept) {
		// Nobody writes nonsense on purpose, so this is the writer's own object, spoilt on its way.
		if err = client.Write(ctx, key, bytes.NewReader(object), size); err == nil {
			err = f.compare(ctx, number, object)
		}
	}
	if errors.Is(err, remote.ErrNoObject) || errors.Is(err, errNotKept) {
		return f.client.Failure("read back "+key, errNotKept)
	}
	return err
}

// endsWith reports whether a large object has been stored to its end. Reading all of it back would halve
// the speed of a busy tail, and S3 itself checks the hash of what it is sent.
func (f *fence) endsWith(ctx context.Context, key string, object []byte) bool {
	if len(object) <= readBackBytes {
		return false
	}
	end, err := f.client.ReadEnd(ctx, key, int64(len(object)), readBackBytes)
	return err == nil && bytes.Equal(end, object[len(object)-readBackBytes:])
}

// compare returns nil if a slot holds object, errTaken if it holds another claim or entry,
// errNotKept if it holds neither, and [remote.ErrNoObject] if it is empty. It compares what is decrypted,
// since the same entry is never encrypted to the same bytes twice.
func (f *fence) compare(ctx context.Context, number uint64, object []byte) error {
	found, err := f.readSlot(ctx, slot{number, int64(len(object))})
	if err == nil && len(found) > len(object) {
		found, err = f.readSlot(ctx, slot{number, unknownSize})
	}
	switch {
	case errors.Is(err, crypt.ErrKey): // a writer can read its own
		return errTaken
	case segment.IsDamage(err):
		return errNotKept
	case err != nil || bytes.Equal(found, object):
		return err
	}
	if _, err := f.decode(number, found); isClaim(found) || !segment.IsDamage(err) {
		return errTaken
	}
	return errNotKept
}

// claim stops every earlier writer for good, and returns the tail as they have left it. Its last slot
// is the claim. Before each attempt, allow sees the slots and may refuse.
//
// A writer goes on in the slot after the newest entry. So it is stopped once every slot from there
// to the last holds a claim.
//
// A busy writer is quicker than a listing and a write, so each round aims further ahead, up to reach
// slots. A caller that a new entry makes give up must reach for one only, or it would stop that
// entry's writer and leave none.
func (f *fence) claim(ctx context.Context, slots listing, reach uint64, allow func(listing) error) (listing, error) {
	claim := newClaim()
	for round := range claimRounds {
		if err := allow(slots); err != nil {
			return nil, err
		}
		began, before := time.Now(), slots.entries().last()
		last := slots.last() + min(uint64(1)<<round, reach)
		var empty []uint64
		for n := before + 1; n <= last; n++ {
			if rest := slots.from(n); len(rest) == 0 || rest[0].number != n {
				empty = append(empty, n)
			}
		}
		won := false
		err := each(len(empty), func(i int) error {
			err := f.putClaim(ctx, empty[i], claim)
			if empty[i] == last {
				won = err == nil
			}
			if errors.Is(err, errTaken) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		// The slot may have been empty only because a writer has long passed it, and deleted it.
		if slots, err = f.list(ctx); err != nil {
			return nil, err
		}
		head := slots.entries().last()
		if won && slots.last() == last && uint64(len(slots.from(head+1))) == last-head {
			return slots, allow(slots)
		}
		// With no new entry, the rival is claiming too. Two that keep in step would outbid each other
		// for ever, so each waits for up to four rounds' time, as a byte of its nonce says.
		if head == before {
			if err := retry.Sleep(ctx, time.Since(began)*time.Duration(claim[nonceOffset+round])/64); err != nil {
				return nil, err
			}
		}
	}
	return nil, f.client.Failure("claim the journal", fmt.Errorf("other writers got ahead %d times", claimRounds))
}

// putClaim looks first, since it is not yet known whether the server heeds a condition. It then
// writes the claim twice to find that out. The claim is read back, because a spoilt one would pass
// for a damaged entry at the end of the tail.
func (f *fence) putClaim(ctx context.Context, number uint64, claim []byte) error {
	switch err := f.compare(ctx, number, claim); {
	case errors.Is(err, errNotKept):
		return errTaken
	case !errors.Is(err, remote.ErrNoObject):
		return err
	}
	if err := f.put(ctx, number, claim, false); err != nil || f.blind.Load() {
		return err
	}
	err := f.client.InClear().WriteNew(ctx, f.slotKey(number), bytes.NewReader(claim), claimSize)
	if err == nil || errors.Is(err, errors.ErrUnsupported) {
		f.blind.Store(true)
	} else if !errors.Is(err, remote.ErrExists) {
		return err
	}
	return nil
}
