package segment

import "fmt"

// A Fault is a place where the bytes are not what the format says. Whether that
// is damage or only the end of what was written is for the caller to judge.
type Fault struct {
	Offset int64
	// Seq is the first record that the fault keeps from being read.
	Seq    uint64
	Reason string
}

func (f *Fault) Error() string {
	return fmt.Sprintf("offset %d, seq %d: %s", f.Offset, f.Seq, f.Reason)
}

// A VersionError is a sound file in a format that this build does not know.
type VersionError struct {
	Kind            string
	Version, Newest uint16
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("%s format version %d is newer than this build reads (%d): upgrade Daybook",
		e.Kind, e.Version, e.Newest)
}
