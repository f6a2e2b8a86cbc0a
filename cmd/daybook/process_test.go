package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// A journal is a folder that a test runs the program on.
type journal struct {
	t   *testing.T
	dir string
}

func newJournal(t *testing.T) journal {
	return journal{t: t, dir: filepath.Join(t.TempDir(), "journal")}
}

// A process is a running program. The test's end kills it.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	pipe   io.Closer // the reading end of stdout
	stderr bytes.Buffer
}

func start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return launch(t, env, exec.Command("daybook", args...))
}

func launch(t *testing.T, env []string, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), env...), &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	must.Succeed(t, err)
	p.stdout, p.pipe = bufio.NewReader(stdout), stdout
	p.stdin, err = p.cmd.StdinPipe()
	must.Succeed(t, err)
	must.Succeed(t, p.cmd.Start())
	t.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			p.kill()
		}
	})
	return p
}

func (j journal) start(args ...string) *process {
	j.t.Helper()
	return start(j.t, nil, append(args, "--dir", j.dir)...)
}

// run returns the output of a command that must succeed.
func (j journal) run(args ...string) string {
	j.t.Helper()
	return j.start(args...).finish(0)
}

// result decodes what a command prints with --json.
func result[T any](j journal, args ...string) (result T) {
	j.t.Helper()
	must.Succeed(j.t, json.Unmarshal([]byte(j.run(append(args, "--json")...)), &result))
	return result
}

// sound runs verify and check, which must pass.
func (j journal) sound() daybook.CheckReport {
	j.t.Helper()
	j.run("verify")
	return result[daybook.CheckReport](j, "check")
}

// awaitInput returns once a running writer has made an input durable. The journal
// must exist.
func (j journal) awaitInput(seq int) {
	j.t.Helper()
	j.run("cat", "input", "--follow", "--from", strconv.Itoa(seq), "--to", strconv.Itoa(seq))
}

// create makes a journal with no inputs.
func (j journal) create() journal {
	j.t.Helper()
	j.start("load", "-", "--segment-size", "4KiB").hangUp().finish(0)
	return j
}

func (p *process) send(lines ...string) *process {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, strings.Join(lines, ""))
	must.Succeed(p.t, err)
	return p
}

func (p *process) hangUp() *process {
	p.t.Helper()
	must.Succeed(p.t, p.stdin.Close())
	return p
}

func (p *process) signal(sig os.Signal) *process {
	p.t.Helper()
	must.Succeed(p.t, p.cmd.Process.Signal(sig))
	return p
}

func (p *process) readLine() string {
	p.t.Helper()
	line, err := p.stdout.ReadString('\n')
	must.Succeed(p.t, err)
	return line
}

// finish returns the rest of the output of a process that must end with status.
func (p *process) finish(status int) string {
	p.t.Helper()
	out, err := io.ReadAll(p.stdout)
	must.Succeed(p.t, err)
	p.wait(status)
	return string(out)
}

// wait is finish without reading.
func (p *process) wait(status int) {
	p.t.Helper()
	if err := p.cmd.Wait(); p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v: want exit status %d, got %v\n%s", p.cmd.Args, status, err, &p.stderr)
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended by itself
	_ = p.cmd.Wait()         // and if not, this only says that it was killed
}

func (p *process) wantStderr(text string) {
	p.t.Helper()
	if got := p.stderr.String(); !strings.Contains(got, text) || text == "" && got != "" {
		p.t.Errorf("%v: want %q on standard error, got %q", p.cmd.Args, text, got)
	}
}

// market returns simulated commands, each with its line end.
func market(t *testing.T, commands int) []string {
	t.Helper()
	out := start(t, nil, "simulate", "--commands", strconv.Itoa(commands)).finish(0)
	return strings.SplitAfter(out, "\n")[:commands]
}

func writeLines(t *testing.T, lines []string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "commands.jsonl")
	must.Succeed(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600))
	return path
}
