package cores

import "golang.org/x/sys/unix"

// yieldThread returns at once if no other thread is waiting for this core.
func yieldThread() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
