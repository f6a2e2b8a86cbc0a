package copies

import (
	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// FillHole fills a hole with records that were regenerated. crc is the running checksum before
// them. next gives each record in turn, with its length, and then nil.
//
// They form one segment with the range of the damaged one, or several if one would be larger than
// size. The caller holds the writer's lock.
func FillHole(l history.Local, hole Hole, crc uint32, size int64, next func() ([]byte, error)) error {
	record, err := next()
	at := segment.Position{Next: hole.First, CRC: crc}
	var records, batch []byte
	for s := hole.Segment; err == nil; s = (history.Segment{First: at.Next}) {
		h := l.Header(at.Next, at.CRC)
		at = h.Start()
		err = replace(l, s, func(f vfs.File) (err error) {
			out := &vfs.Stream{File: f}
			if _, err := out.Write(h.Append(nil)); err != nil {
				return err
			}
			for record != nil && at.Offset < size {
				count := 0
				for records = records[:0]; record != nil && (count == 0 || len(records)+len(record) <= segment.BatchBytes); count++ {
					records = append(records, record...)
					if record, err = next(); err != nil {
						return err
					}
				}
				batch = h.Framer().Append(batch[:0], &at, segment.Records, at.Next, count, records)
				if _, err := out.Write(batch); err != nil {
					return err
				}
			}
			return writeEnd(out, h, &at, record != nil || hole.Next != 0)
		})
		if record == nil {
			break
		}
	}
	return err
}
