//go:build !linux

package cores

// yieldThread does nothing, as Go offers no such call here.
func yieldThread() {}
