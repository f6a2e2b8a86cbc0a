package cursor

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/daybook/daybook/internal/segment"
)

const (
	// noteSuffix ends the name of the file beside a cursor's. No cursor's name has a +.
	noteSuffix  = "+note"
	noteMagic   = "DAYBKNOT"
	noteVersion = 1
	noteHead    = 40
	manualFlag  = 1

	// publisherName is the Kafka publisher's cursor, unless it is given another.
	publisherName = "kafka"

	// MaxNote is the most bytes that a note may have.
	MaxNote = 32 << 10
)

// An Annotation is what is known of a cursor besides its seq. It is zero for a cursor
// that only release 1 has set.
type Annotation struct {
	// Note belongs to the cursor's reader, which stores it with [Folder.Swap].
	Note string
	// Manual says that [Folder.Set] has set the cursor since the last swap.
	Manual bool
}

// shared reports whether a cursor's reader needs to know that it was set: one that has
// swapped it, or the Kafka publisher, whose cursor may be set before it has ever run.
// Other cursors are spared the second file.
func (d Folder) shared(name string, a Annotation) (bool, error) {
	if name == publisherName || a != (Annotation{}) {
		return true, nil
	}
	return d.hasLock(name)
}

// annotation takes a damaged file for a missing one. A reader has to cope with that
// anyway, since release 1 wrote none.
func (d Folder) annotation(name string) (Annotation, error) {
	b, err := d.read(name+noteSuffix, noteHead+MaxNote+1)
	if errors.Is(err, fs.ErrNotExist) {
		return Annotation{}, nil
	} else if err != nil {
		return Annotation{}, err
	}
	err = segment.CheckPreamble(b, noteHead, "cursor note", noteMagic, noteVersion)
	if _, newer := errors.AsType[*segment.VersionError](err); newer {
		return Annotation{}, fmt.Errorf("%s: %w", File(name+noteSuffix), err)
	}
	sound := err == nil && segment.ID(b[16:32]) == d.Journal &&
		int64(len(b)-noteHead) == int64(le.Uint32(b[12:])) && segment.Checksum(0, b[noteHead:]) == le.Uint32(b[32:])
	if !sound {
		return Annotation{}, nil
	}
	return Annotation{Note: string(b[noteHead:]), Manual: le.Uint16(b[10:])&manualFlag != 0}, nil
}

// annotate stores an annotation durably, unless it is there already.
func (d Folder) annotate(name string, a Annotation) error {
	if old, err := d.annotation(name); err != nil || old == a {
		return err
	}
	var flags uint16
	if a.Manual {
		flags = manualFlag
	}
	b := le.AppendUint16(le.AppendUint16([]byte(noteMagic), noteVersion), flags)
	b = append(le.AppendUint32(b, uint32(len(a.Note))), d.Journal[:]...)
	b = le.AppendUint32(b, segment.Checksum(0, []byte(a.Note)))
	b = le.AppendUint32(b, segment.Checksum(0, b))
	return d.publish(name+noteSuffix, append(b, a.Note...))
}
