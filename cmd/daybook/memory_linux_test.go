package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

// inCgroup is a script that runs its arguments under a /proc of their own, which places
// them in the cgroup whose folder is $0.
const inCgroup = `mount -t tmpfs none /proc && mkdir /proc/self && echo 0::/ >/proc/self/cgroup &&
	echo "1 0 0:1 / $0 rw - cgroup2 cgroup2 rw" >/proc/self/mountinfo && exec "$@"`

func TestServeFollowsTheContainersMemoryLimit(t *testing.T) {
	t.Parallel()
	cgroup := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(cgroup, "memory.max"), []byte("1000000000\n"), 0o600))
	contained := func(args ...string) *exec.Cmd {
		return exec.Command("unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", inCgroup, cgroup}, args...)...)
	}
	if out, err := contained("true").CombinedOutput(); err != nil {
		t.Skipf("cannot make a mount namespace: %v: %s", err, out)
	}
	for setting, want := range map[string]float64{"GOMEMLIMIT=": 900_000_000, "GOMEMLIMIT=300MiB": 300 << 20} {
		j := newJournal(t)
		s := j.awaitService(launch(t, []string{setting}, contained(append([]string{"daybook"}, j.serveArgs("--segment-size", "4KiB")...)...)))
		_, value, _ := strings.Cut(s.ask("GET", "/metrics", ""), "\ngo_gc_gomemlimit_bytes ")
		var got float64
		if _, err := fmt.Sscan(value, &got); err != nil || got != want {
			t.Errorf("with %s the limit is %v (%v), want %v", setting, got, err, want)
		}
		s.stop()
	}
}
