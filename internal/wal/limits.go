package wal

import (
	"cmp"
	"fmt"

	"github.com/daybook/daybook/internal/segment"
)

// The bounds and defaults of the settings that every log has.
const (
	DefaultSegmentSize = 64 << 20
	MinSegmentSize     = 4 << 10
	MaxSegmentSize     = 4 << 30

	DefaultRecordSize = 16 << 20
)

// SegmentSize checks a user's segment size, with 0 for the default.
func SegmentSize(size int64) (int64, error) {
	size = cmp.Or(size, DefaultSegmentSize)
	if size < MinSegmentSize || size > MaxSegmentSize {
		return 0, fmt.Errorf("a segment size of %d bytes is not between 4 KiB and 4 GiB", size)
	}
	return size, nil
}

// RecordSize checks a user's limit on a record's data, with 0 for the default.
func RecordSize(size int) (int, error) {
	size = cmp.Or(size, DefaultRecordSize)
	if size < 0 || size > segment.MaxData {
		return 0, fmt.Errorf("a record size limit of %d bytes is not between 1 byte and 1 GiB", size)
	}
	return size, nil
}
