package packed

import "bytes"

// A block that begins from nothing stores its first records in full, where gzip would find them in
// its window. If records of many KiB mostly repeat the one before, no coding of the rest makes up
// for that. So such a block may copy from its past: the end of the block before.

const (
	// PastSize bounds the past of a block. It is the size of gzip's window.
	PastSize = 32 << 10
	// chainSize bounds what a seek decodes: a block that reaches a multiple of it stands alone. gzip
	// needs over 4 MiB of repeats to spend as much as a window of noise takes.
	chainSize = 8 << 20
)

// CopiesFromPast reports whether a coded block cannot be decoded without its past.
func CopiesFromPast(coded []byte) bool { return len(coded) > 0 && coding(coded[0]).has(byPast) }

// PastOf returns the past of the block that follows these bytes.
func PastOf(block []byte) []byte { return block[max(0, len(block)-PastSize):] }

// needsPast reports whether the block may copy from its past, and would else lose to gzip.
func (e *Encoder) needsPast() bool {
	b := e.block
	// Where large records partly repeat, a sample may well have only the part that is new.
	if e.best.coding != noCoding && e.guess().least > e.best.size()*3/2 {
		return false
	}
	if len(b.Past) == 0 || b.Start.Offset/chainSize != (b.Start.Offset+int64(len(b.Bytes)))/chainSize {
		return false
	}
	// gzip's matches are short, so it spends at least a byte in this many on what repeats. The
	// block does not, and can afford to store that much again.
	const perByte = 200
	head := b.Bytes[:min(len(b.Bytes), PastSize)]
	afford := (len(b.Bytes)-e.guess().likely)/perByte + leastGain
	return sharesStretches(b.Past, head) && e.general.matchedSize(head)-e.general.matchedSize(head, b.Past) > afford
}

// sharesStretches tells records that repeat from those that only have words in common, as prose
// has. Matches gain more than enough on those.
func sharesStretches(past, head []byte) bool {
	const probeSize, gap = 24, 512
	for at := 0; at+probeSize <= len(head); at += gap {
		if bytes.Contains(past, head[at:][:probeSize]) {
			return true
		}
	}
	return false
}
