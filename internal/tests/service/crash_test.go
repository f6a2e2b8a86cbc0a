package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/fixture"
	"github.com/daybook/daybook/internal/tests/must"
	"github.com/daybook/daybook/internal/tests/sweep"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/vfs/simfs"
)

// answered holds the answers that a client has been given, by key.
type answered struct {
	mu    sync.Mutex
	byKey map[string][]daybook.Result
}

func (a *answered) Clone() *answered {
	a.mu.Lock()
	defer a.mu.Unlock()
	return &answered{byKey: maps.Clone(a.byKey)}
}

// send fails if a key's answer is not the one that it had before.
func (a *answered) send(j *daybook.Journal, key string, texts []string) error {
	results, err := j.SubmitRequest(context.Background(), daybook.Request{Key: key, Inputs: inputsOf(texts...)})
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if first, ok := a.byKey[key]; ok && !reflect.DeepEqual(results, first) {
		return fmt.Errorf("the key %s was answered with %s, and now with %s", key, summary(first), summary(results))
	}
	a.byKey[key] = asRepeat(results)
	return nil
}

// The long batch spans several segments, so a crash can keep any part of it.
var (
	filler = string(fixture.Filler[:1500])
	script = [][]string{
		{"in 1s alarm"},
		{"a " + filler, "in 0s between", "b " + filler, "c " + filler, "in 0s again", "d " + filler, "e " + filler},
		{"in 2s bell", "in 2s chime"},
	}
	scriptLog = "in a in between b c in again d e in in"
)

// runScript is a client that sends everything again after each crash, and then lets the timers fire.
func runScript(disk *simfs.Disk, a *answered) error {
	j, err := daybook.Open(context.Background(), fixture.SimDir, agendaDef, fixture.SimOptions(disk.Start()))
	if err != nil {
		return err
	}
	for i, texts := range script {
		err = errors.Join(err, a.send(j, fmt.Sprint(i), texts))
	}
	_, errSnapshot := j.Snapshot(context.Background())
	time.Sleep(3 * time.Second)
	return errors.Join(err, errSnapshot, j.Close())
}

func auditScript(disk *simfs.Disk, _ *answered) error {
	reader := must.Get(daybook.OpenReader(fixture.SimDir, vfs.With(daybook.ReadOptions{}, disk.Start())))
	var sent, rung []string
	for _, line := range logOf(reader, time.Time{}) {
		if word := strings.Fields(line)[1]; word == "alarm" || word == "bell" || word == "chime" {
			rung = append(rung, word)
		} else {
			sent = append(sent, word)
		}
	}
	if strings.Join(sent, " ") != scriptLog || strings.Join(rung, " ") != "alarm bell chime" {
		return fmt.Errorf("the log has %q and the timers %q", sent, rung)
	}
	_, err := reader.Check(context.Background(), agendaDef, daybook.CheckOptions{})
	return err
}

func TestAfterACrashAtAnyPointEachInputAndTimerIsAppliedOnce(t *testing.T) {
	fixture.InBubble(t, func(t *testing.T) {
		report, err := simfs.Scenario[*answered]{
			Disk: simfs.New(0), Promises: &answered{byKey: map[string][]daybook.Result{}},
			Work: runScript, Recover: runScript, Audit: auditScript,
			Seed: sweep.Seed(), Cuts: sweep.Size(0, 2), Again: sweep.Size(1, 6), OneIn: sweep.Size(8, 1),
		}.Crash()
		t.Log(report)
		must.Succeed(t, err)
	})
}
