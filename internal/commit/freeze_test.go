package commit

import (
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/tests/must"
)

// The freezes fall on an idle sequencer, at the end of a group in flight, and all over an open group.
func TestFreezeHoldsUpNoInputAndReturnsWhenItsPlaceIsDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(slowStore)
		s := start(store, new(counter))
		defer s.Drain()
		var all sync.WaitGroup
		var applied snapshot.Point
		began := time.Now()
		for i := range 5 {
			want := applied
			all.Go(func() {
				at, err := s.Freeze(t.Context(), func(now State) { must.Equal(t, "the inputs frozen", now.Machine.(*counter).inputs, want.Input) })
				if err != nil || at != want || s.Durable().Input < want.Input {
					t.Errorf("Freeze = %+v, %v with %d inputs durable, want %+v", at, err, s.Durable().Input, want)
				}
			})
			synctest.Wait()
			batch := Batch{Len: 1, At: func(int) (time.Time, []byte) { return time.Time{}, slices.Repeat([]byte{1}, i) }}
			must.Get(s.Submit(t.Context(), batch, func(a Applied) {
				applied = snapshot.Point{
					Input: applied.Input + 1, InputCRC: segment.Checksum(applied.InputCRC, a.Inputs),
					Event: applied.Event + 1, EventCRC: segment.Checksum(applied.EventCRC, a.Events),
				}
			}))
			synctest.Wait()
		}
		must.Equal(t, "the time that inputs have waited", time.Since(began), 0)
		all.Wait()
		must.Equal(t, "the commits", store.commits, 2)
	})
}

func TestFreezeFailsIfItsPlaceNeverBecomesDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(&slowStore{err: io.ErrShortWrite}, new(counter))
		go func() { must.Fail(t, submit(t.Context(), s, nil), ErrStopped) }()
		synctest.Wait()
		_, err := s.Freeze(t.Context(), func(State) {})
		must.Fail(t, err, ErrStopped)
	})
}
