//go:build !unix

package serve

// descriptorLimit gives a limit that is never reached, since Windows sets none on handles.
func descriptorLimit() (limit, open int) { return 1 << 20, 0 }
