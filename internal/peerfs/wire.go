// Package peerfs shows the journal's folder of another node as a read-only [vfs.FS], so that
// the code which reads a folder on a disk can read a peer's too.
//
// A [Server] answers requests on the node that has the folder, and [New] returns the file
// system that sends them. The caller carries the bytes between the two.
package peerfs

import "encoding/binary"

const (
	// maxData bounds the bytes of a file, or of a listing, in one answer.
	maxData = 2 << 20
	// maxName bounds a path in a request, and the text of an error in an answer.
	maxName = 1024
	// smallFile is the size up to which a file that never changes comes whole with its opening.
	smallFile = 64 << 10
)

// An op is what a request asks for.
type op byte

const (
	// opList gives the names in the folder name that sort after the name after. The answer's
	// number is 1 if more follow.
	opList op = iota + 1
	// opOpen gives a handle as its number. If that is 0, the data is the whole file.
	opOpen
	// opRead gives the number of bytes read, and those bytes without the zeros at their end.
	opRead
	opSize
	opRevision
	// opDataEnd gives an offset from which the file holds only zeros.
	opDataEnd
	opCheckPath
	opClose
)

// A status says how a request has ended. Unless it is statusOK, the data is a message.
type status byte

const (
	statusOK status = iota + 1
	statusNotExist
	statusDisplaced
	statusFailed
)

var le = binary.LittleEndian

type request struct {
	op     op
	handle uint64
	offset int64
	length int
	// name is a path from the journal's folder, with slashes.
	name, after string
}

// requestHead is the size of a request without its two names.
const requestHead = 1 + 8 + 8 + 4 + 2

func (r request) encode() []byte {
	b := append(make([]byte, 0, requestHead+len(r.name)+len(r.after)), byte(r.op))
	b = le.AppendUint64(le.AppendUint64(b, r.handle), uint64(r.offset))
	b = le.AppendUint16(le.AppendUint32(b, uint32(r.length)), uint16(len(r.name)))
	return append(append(b, r.name...), r.after...)
}

func parseRequest(b []byte) (_ request, ok bool) {
	if len(b) < requestHead || len(b) > requestHead+2*maxName {
		return request{}, false
	}
	offset, length, split, names := le.Uint64(b[9:]), le.Uint32(b[17:]), int(le.Uint16(b[21:])), b[requestHead:]
	if offset > 1<<62 || length > maxData || split > len(names) {
		return request{}, false
	}
	return request{
		op: op(b[0]), handle: le.Uint64(b[1:]), offset: int64(offset), length: int(length),
		name: string(names[:split]), after: string(names[split:]),
	}, true
}

type answer struct {
	status status
	number int64
	data   []byte
}

// answerHead is the size of an answer without its data.
const answerHead = 1 + 8 + 4

// newAnswer returns room for an answer with up to size bytes of data, which are to be appended.
func newAnswer(size int) []byte { return make([]byte, answerHead, answerHead+size) }

// finishAnswer fills in the head. That has the data's length, because an answer that was cut
// short would otherwise pass for zeros, or for the end of a file.
func finishAnswer(b []byte, s status, number int64) []byte {
	b[0] = byte(s)
	le.PutUint64(b[1:], uint64(number))
	le.PutUint32(b[9:], uint32(len(b)-answerHead))
	return b
}

func parseAnswer(b []byte) (_ answer, ok bool) {
	if len(b) < answerHead || len(b) > answerHead+maxData || int(le.Uint32(b[9:])) != len(b)-answerHead {
		return answer{}, false
	}
	return answer{status: status(b[0]), number: int64(le.Uint64(b[1:])), data: b[answerHead:]}, true
}

// appendName adds a name to a listing, as the length of the start that it shares with the name
// before it, the length of the rest, and the rest. Neither name has more than 255 bytes.
func appendName(b []byte, before, name string) []byte {
	shared := 0
	for shared < min(len(before), len(name)) && before[shared] == name[shared] {
		shared++
	}
	return append(append(b, byte(shared), byte(len(name)-shared)), name[shared:]...)
}

// cutName undoes appendName.
func cutName(b []byte, before string) (name string, rest []byte, ok bool) {
	if len(b) < 2 || int(b[0]) > len(before) || int(b[1]) > len(b)-2 {
		return "", nil, false
	}
	end := 2 + int(b[1])
	return before[:b[0]] + string(b[2:end]), b[end:], true
}
