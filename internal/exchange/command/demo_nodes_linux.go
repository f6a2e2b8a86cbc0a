package command

import "syscall"

// endWithParent keeps a node from outliving a demo that is killed.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
