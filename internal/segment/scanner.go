package segment

import "fmt"

// A Source gives the bytes of a segment, wherever and however it is stored.
type Source interface {
	// Window returns the bytes from offset on: at least n, unless the segment
	// ends sooner. They are valid until the next call. offset never goes back.
	Window(offset int64, n int) ([]byte, error)
}

// A Scanner reads batches in order and checks them. It copies nothing.
type Scanner struct {
	source Source
	framer Framer
	prefix int

	at     Position
	window []byte // the bytes from at.Offset on that are in hand
	batch  Batch
}

// NewScanner returns a scanner of h's segment that begins at a known position.
func NewScanner(source Source, h Header, at Position) *Scanner {
	return &Scanner{source: source, framer: h.Framer(), prefix: h.Prefix, at: at}
}

// Position is where the next batch begins.
func (s *Scanner) Position() Position { return s.at }

// Next returns the next batch, valid until the following call. Where there is
// none it returns a [*Fault] and stays in place, so it can be called again once
// more has been written.
//
// A batch whose records all lie before the seq from is passed over on the word
// of its header: it is returned without Bytes.
func (s *Scanner) Next(from uint64) (*Batch, error) {
	// What is in hand may have been read before a writer got there.
	if len(s.window) > 0 && s.read(from) == nil {
		return &s.batch, nil
	}
	s.window = nil
	if err := s.read(from); err != nil {
		s.window = nil
		return nil, err
	}
	return &s.batch, nil
}

func (s *Scanner) read(from uint64) error {
	if err := s.need(BatchHeaderSize); err != nil {
		return err
	}
	h, ok := s.framer.Parse(s.window, s.at.Offset)
	switch {
	case !ok && allZero(s.window[:BatchHeaderSize]):
		return s.fault("zeros stand where a batch should begin")
	case !ok:
		return s.fault("a batch header fails its checksum")
	case h.First != s.at.Next:
		return s.fault(fmt.Sprintf("the batch begins at seq %d", h.First))
	}

	size, next := BatchHeaderSize+h.Length, h.First+uint64(h.Count)
	b := &s.batch
	b.BatchHeader, b.Start, b.Bytes = h, s.at, nil
	if h.Kind != Records || next > from {
		if err := s.need(size); err != nil {
			return err
		}
		b.Bytes = s.window[:size:size]
		if Checksum(s.at.CRC, b.Records()) != h.CRC {
			return s.fault("a batch's records fail their checksum")
		}
		if b.last, ok = lastRecord(b.Records(), s.prefix, h.Count); !ok {
			return s.fault("a batch's records do not add up to its length")
		}
	}
	s.window = s.window[min(size, len(s.window)):]
	s.at = Position{Offset: s.at.Offset + int64(size), Next: next, CRC: h.CRC}
	return nil
}

func (s *Scanner) need(n int) (err error) {
	if len(s.window) >= n {
		return nil
	}
	switch s.window, err = s.source.Window(s.at.Offset, n); {
	case err != nil:
		return err
	case len(s.window) == 0:
		return s.fault("the segment ends without a seal")
	case len(s.window) < n:
		return s.fault("the segment ends inside a batch")
	}
	return nil
}

func (s *Scanner) fault(reason string) error {
	return &Fault{Offset: s.at.Offset, Seq: s.at.Next, Reason: reason}
}
