//go:build unix

package serve

import (
	"os"
	"syscall"
)

// descriptorLimit returns how many files the process may have open, and how many it has,
// which includes those that it inherited. Go has raised the soft limit as far as it can.
func descriptorLimit() (limit, open int) {
	const usual, ample = 1024, 1 << 20
	var rlimit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit); err != nil {
		rlimit.Cur = usual
	}
	descriptors, _ := os.ReadDir("/dev/fd") // where there is no such list, the reserve has to do
	return int(min(rlimit.Cur, ample)), len(descriptors)
}
