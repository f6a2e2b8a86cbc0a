package retry

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestPausesDoubleUpToTheLimitAndDiffer(t *testing.T) {
	b, firsts := Policy{First: time.Second, Max: 5 * time.Second}.Start(), map[time.Duration]bool{}
	for range 100 {
		for i, seconds := range []time.Duration{1, 2, 4, 5, 5, 5} {
			pause, bound := b.Next(), seconds*time.Second
			if pause < bound/2-time.Microsecond || pause > bound+time.Microsecond {
				t.Fatalf("pause %d is %v, and its bound is %v", i, pause, bound)
			}
			if i == 0 {
				firsts[pause] = true
			}
		}
		b.Reset()
	}
	if len(firsts) < 50 {
		t.Errorf("100 first pauses have only %d lengths", len(firsts))
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := (Policy{First: time.Hour, Max: time.Hour}).Start().Wait(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
