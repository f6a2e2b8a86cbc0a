package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	exchangecommand "github.com/daybook/daybook/internal/exchange/command"
)

// A process is a program that the benchmark has started, and that cannot outlive it.
type process struct {
	cmd   *exec.Cmd
	ended chan struct{}
	// in and out are its standard input and output.
	in  io.Writer
	out io.Reader
}

// startProcess appends the program's standard error to the file at log.
func startProcess(cmd *exec.Cmd, log string) *process {
	logFile := must(os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer logFile.Close()
	cmd.Stderr, cmd.SysProcAttr = logFile, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// No variable of the user's may point a server at their own journal, bucket or peers.
	cmd.Env = append([]string{}, cmd.Env...)
	p := &process{cmd: cmd, ended: make(chan struct{}), in: must(cmd.StdinPipe()), out: must(cmd.StdoutPipe())}
	check(cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // the outcome is in ProcessState
	}()
	return p
}

// end returns once the process is gone.
func (p *process) end(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	select {
	case <-p.ended:
	case <-time.After(patience):
		panic(fmt.Sprintf("%v still runs %v after the signal %q", p.cmd, patience, signal))
	}
}

// tool builds a program at the version in go.mod, and returns its path in the build cache.
func tool(pkg string) string {
	build := exec.Command("go", "tool", "-n", pkg)
	build.Stderr = os.Stderr
	return strings.TrimSpace(string(must(build.Output())))
}

// These variables turn the benchmark's own binary into one of its helpers.
const roleVariable, profileVariable = "BENCH_ROLE", "BENCH_CPUPROFILE"

var roles = map[string]func() (status int){
	"daybook":  func() int { return exchangecommand.Program("bench").Main() },
	"embedded": runEmbedded,
	"busy":     runBusy,
	"spin":     runSpinner,
}

// helper returns the command that runs a role. With -cpuprofile, it writes a profile of its own when it ends,
// to a file whose name ends with label.
func (b *bench) helper(role, label string, args ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), args...)
	cmd.Env = []string{roleVariable + "=" + role}
	if b.profile != "" && label != "" {
		cmd.Env = append(cmd.Env, profileVariable+"="+b.profile+"."+label)
	}
	return cmd
}

func runRole(role string) (status int) {
	if path := os.Getenv(profileVariable); path != "" {
		check(pprof.StartCPUProfile(must(os.Create(path))))
		defer pprof.StopCPUProfile()
	}
	return roles[role]()
}

// Ports are taken from below the range that Linux gives to outgoing connections, so that a port is still free when
// its server starts again.
const firstPort, portCount = 30_000, 2_700

var portsTried = rand.IntN(portCount)

// freeAddresses returns a loopback address for each of three nodes.
func freeAddresses() (addresses [3]string) {
	for i, tries := 0, 0; i < len(addresses); tries++ {
		same("whether a port is free", tries < portCount, true)
		portsTried++
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstPort+portsTried%portCount)); err == nil {
			addresses[i], i = l.Addr().String(), i+1
			check(l.Close())
		}
	}
	return addresses
}

// patience only ends a run that is stuck.
const patience = 90 * time.Second

// await tries until it succeeds. It is for what lies between measurements.
func (b *bench) await(what string, try func(context.Context) error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(b.ctx, 2*time.Second)
		err := try(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			panic(fmt.Sprintf("waited %v for %s: %v", patience, what, err))
		}
	}
}
