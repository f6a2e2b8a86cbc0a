package vfs

// writeBackEvery bounds the bytes that one large file leaves for its Sync. A
// sync of many megabytes holds up every other sync on the same disk.
const writeBackEvery = 256 << 10

// A Stream writes a file from its start to its end.
type Stream struct {
	File File

	offset, writtenBack int64
}

func (s *Stream) Write(p []byte) (int, error) {
	n, err := s.File.WriteAt(p, s.offset)
	s.offset += int64(n)
	if dirty := s.offset - s.writtenBack; dirty >= writeBackEvery {
		s.File.WriteBack(s.writtenBack, dirty)
		s.writtenBack = s.offset
	}
	return n, err
}
