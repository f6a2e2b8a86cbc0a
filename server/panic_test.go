package server

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/daybook/daybook"
)

func TestAnInputThatPanicsIsRefusedAndTheServiceGoesOn(t *testing.T) {
	var holdRebuild atomic.Bool
	held, machine := make(chan struct{}), splitting
	machine.New = func([]byte) (daybook.Machine, error) {
		if holdRebuild.Load() {
			<-held
		}
		return splitter{}, nil
	}
	f := start(t, rigging{machine: machine, service: byPrefix, traders: []string{"A"}, journal: daybook.Options{SurvivePanics: true}})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	holdRebuild.Store(true)

	if r := f.as("A").submit("Aboom", keyHeader, "k").is(500, `"code":"panicked"`, `"retryable":false`, notApplied); strings.Contains(r.body, "secret") {
		t.Errorf("an account is told %s", r.body)
	}
	for _, path := range []string{"/healthz", "/readyz", "/v1/me", "/v1/events", "/metrics"} {
		f.get(path).is(200)
	}
	f.get("/v1/status").is(200, `"rebuilding":true`)
	f.submit("Aboom").is(500, notApplied, "the secret state", "splitter.Apply", `"file":"panics/`, `"repeat":true`)
	release()
	f.as("A").submit("Afine", keyHeader, "k").is(200, `{"seq":1,`)
}

func TestACallerWhoseInputsKeepPanickingIsPaused(t *testing.T) {
	f := start(t, rigging{machine: splitting, service: byPrefix, traders: []string{"A"}, journal: daybook.Options{SurvivePanics: true}})
	r := f.as("A").submit("Aboom")
	for i := 0; r.status == 500 && i < 20; i++ {
		r = f.as("A").submit(fmt.Sprint("Aboom", i))
	}
	if r.is(429, `"code":"paused"`, `"retryable":true`, notApplied); r.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	f.submit("fine").is(200)
}
