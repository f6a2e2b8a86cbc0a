package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/tests/fixture"
)

// TestMain puts this binary on the PATH as daybook, so every test runs the real
// program in a process of its own.
func TestMain(m *testing.M) {
	// The race detector would otherwise sleep for a second as each of them exits.
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	testscript.Main(m, map[string]func(){"daybook": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("LAST_CODEC", codec.All[len(codec.All)-1].Name)
			env.Setenv("LAST_EXT", codec.All[len(codec.All)-1].Ext)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":        exits,
			"flip":         flip,
			"echo-journal": echoJournal,
		},
	})
}

// exits STATUS PROGRAM ARG... is exec for a program that must fail with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

// flip FILE OFFSET damages one byte.
func flip(ts *testscript.TestScript, _ bool, args []string) {
	offset, err := strconv.Atoi(args[1])
	ts.Check(err)
	content := []byte(ts.ReadFile(args[0]))
	content[offset] ^= 0x55
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), content, 0o600))
}

// echo-journal DIR NAME INPUT... writes a journal as another program would, whose
// machine of that name gives each input back as its event. An input is a Go string
// without its quotes or, if the name is the exchange's, a command.
func echoJournal(ts *testscript.TestScript, _ bool, args []string) {
	ctx, name, setup := context.Background(), args[1], []byte("plain")
	isExchange := name == exchange.Definition().Name
	if isExchange {
		setup = exchange.DefaultSetup().Append(nil)
	}
	def := fixture.Echo.Define(name)
	journal, err := daybook.Open(ctx, ts.MkAbs(args[0]), def, daybook.Options{Setup: setup, SegmentSize: 4096})
	ts.Check(err)
	for _, text := range args[2:] {
		var input []byte
		if isExchange {
			entry, err := exchange.ParseJSON([]byte(text))
			ts.Check(err)
			input = entry.Command.Append(nil)
		} else {
			text, err = strconv.Unquote(`"` + text + `"`)
			ts.Check(err)
			input = []byte(text)
		}
		_, err = journal.Submit(ctx, input)
		ts.Check(err)
	}
	ts.Check(journal.Close())
}
