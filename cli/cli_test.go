package cli_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cli"
	exchange "github.com/daybook/daybook/internal/exchange/command"
	"github.com/daybook/daybook/internal/s3test"
	"github.com/daybook/daybook/seglog"
)

// A counter takes text, and gives the bytes that it has had so far, in binary.
type counter struct{ total uint64 }

func (c *counter) Apply(in daybook.Input, emit func([]byte)) {
	c.total += uint64(len(in.Data))
	if os.Getenv("OTHER_RULES") != "" {
		c.total++
	}
	emit(binary.BigEndian.AppendUint64(nil, c.total))
}

func (c *counter) Snapshot() (io.WriterTo, error) { return strings.NewReader(fmt.Sprint(c.total)), nil }

func (c *counter) Restore(r io.Reader) error {
	_, err := fmt.Fscan(r, &c.total)
	return err
}

var definition = daybook.Definition{
	Name: "counter",
	New:  func([]byte) (daybook.Machine, error) { return new(counter), nil },
	Validate: func(input []byte) error {
		if len(input) == 0 {
			return errors.New("it is empty")
		}
		return nil
	},
	InputJSON: func(dst, data []byte) ([]byte, error) { return append(dst, data...), nil },
	EventJSON: func(dst, data []byte) ([]byte, error) {
		return fmt.Appendf(dst, `{"total": %d}`, binary.BigEndian.Uint64(data)), nil
	},
}

// echo prints its call, and then its standard input.
var echo = cli.Command{
	Name: "status", Writes: true,
	Flags: func(flags *flag.FlagSet) {
		flags.String("codec", "", "the program's own")
		flags.String("h", "", "a host")
	},
	Run: func(_ context.Context, call cli.Call) error {
		fmt.Fprintf(call.Stdout, "dir=%s json=%t size=%d codec=%s\n", call.Dir, call.JSON, call.Options.SegmentSize, call.Options.Codec)
		_, err := io.Copy(call.Stdout, call.Stdin)
		return err
	},
}

// oldest reads event 1 through a reader, and then through the writer.
var oldest = cli.Command{Name: "oldest", Run: func(ctx context.Context, call cli.Call) error {
	r, err := daybook.OpenReader(call.Dir, call.ReadOptions)
	if err != nil {
		return err
	}
	j, err := daybook.Open(ctx, call.Dir, definition, call.Options)
	if err != nil {
		return err
	}
	for _, r := range []*daybook.Reader{r, j.Reader()} {
		for event, errRead := range r.Events(ctx, 1) {
			err = errors.Join(err, errRead)
			fmt.Fprintf(call.Stdout, "%d %x\n", event.Seq, event.Data)
			break
		}
	}
	return errors.Join(err, j.Close())
}}

// total reads every event, from a folder or from a bucket.
var total = cli.Command{Name: "total", Reads: true, Run: func(ctx context.Context, call cli.Call) error {
	r, err := call.OpenReader(ctx)
	if err != nil {
		return err
	}
	var sum uint64
	for event, err := range r.Events(ctx, 1) {
		if err != nil {
			return err
		}
		sum = binary.BigEndian.Uint64(event.Data)
	}
	_, err = fmt.Fprintf(call.Stdout, "total=%d bucket=%t\n", sum, call.InBucket)
	return err
}}

// TestMain puts these programs on the PATH, so that each runs in a process of its own.
func TestMain(m *testing.M) {
	// The race detector would otherwise sleep for a second as each of them exits.
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	with := func(def daybook.Definition, commands ...cli.Command) func() {
		return func() { os.Exit(cli.Main(def, cli.Options{Version: "1.2.3", Commands: commands})) }
	}
	testscript.Main(m, map[string]func(){
		"daybook":    func() { os.Exit(exchange.Program("test").Main()) },
		"counter":    func() { os.Exit(cli.Main(definition, cli.Options{Commands: []cli.Command{addCommand()}})) },
		"shop":       func() { os.Exit(shop(os.Args[1:]...)) },
		"own-status": with(definition, echo),
		"own-reader": with(definition, oldest, total),
		"own-serve":  with(definition, cli.Command{Name: "serve", Run: echo.Run}),
		"served":     func() { os.Exit(served()) },
		"no-machine": with(daybook.Definition{}),
		"no-run":     with(definition, cli.Command{Name: "serve"}),
		"own-dir":    with(definition, cli.Command{Name: "serve", Run: echo.Run, Flags: func(f *flag.FlagSet) { f.String("dir", "", "") }}),
	})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "seglog": makeSeglog, "bucket": startBucket},
	})
}

// exits STATUS PROGRAM ARG... is exec for a program that must fail with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	var status int
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("want exit status %s, got %d", args[0], status)
	}
}

// seglog DIR writes a log of one record.
func makeSeglog(ts *testscript.TestScript, _ bool, args []string) {
	log, err := seglog.Open(ts.MkAbs(args[0]), seglog.Options{SegmentSize: 4096})
	ts.Check(err)
	_, err = log.Append([]byte("record"))
	ts.Check(errors.Join(err, log.Close()))
}

// bucket starts an S3 server, and gives the script its keys and $ENDPOINT.
func startBucket(ts *testscript.TestScript, _ bool, _ []string) {
	server := s3test.Start()
	ts.Defer(server.Close)
	for name, value := range server.Env() {
		ts.Setenv(name, value)
	}
	ts.Setenv("ENDPOINT", server.URL)
}

func TestSignalEndsAReadOfStdin(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "own-status", "status")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	_, errIn := cmd.StdinPipe() // open and silent until Wait returns
	stdout, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	_, err := bufio.NewReader(stdout).ReadString('\n')
	if err := errors.Join(err, cmd.Process.Signal(syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || stderr.String() != "own-status: interrupted\n" {
		t.Fatalf("got %v and %q", err, &stderr)
	}
}
