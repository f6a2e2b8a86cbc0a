package peer

import (
	"bufio"
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

func frameOf(b []byte) (frame, error) { return readFrame(bufio.NewReader(bytes.NewReader(b))) }

var someFrame = appendFrame(nil, frame{kind: FirstKind, call: 7, payload: []byte("payload")})

func TestFrameThatIsCutShortOrChangedIsRefused(t *testing.T) {
	must.Equal(t, "the payload", string(must.Get(frameOf(someFrame)).payload), "payload")
	for i := range someFrame {
		changed := slices.Clone(someFrame)
		changed[i] ^= 1
		for _, b := range [][]byte{someFrame[:i], changed} {
			_, err := frameOf(b)
			must.Fail(t, err, nil)
		}
	}
}

func TestFramesHeaderAloneTakesLittleMemory(t *testing.T) {
	withSize := func(size uint32) []byte { return append(le.AppendUint32(nil, size), someFrame[4:]...) }
	_, err := frameOf(withSize(MaxPayload + 1))
	must.Fail(t, err, nil, "the limit is")

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = frameOf(withSize(MaxPayload))
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err == nil || took > MaxPayload/8 {
		t.Fatalf("it took %d bytes, and gave %v", took, err)
	}
}

func FuzzReadFrame(f *testing.F) {
	f.Add(someFrame)
	f.Fuzz(func(t *testing.T, b []byte) {
		if got, err := frameOf(b); err == nil && !bytes.HasPrefix(b, appendFrame(nil, got)) {
			t.Fatalf("%x was read as %+v", b, got)
		}
	})
}

func TestGreetingMustShareAVersion(t *testing.T) {
	speaks := func(oldest, newest uint16) error {
		return readGreeting(bytes.NewReader(le.AppendUint16(le.AppendUint16([]byte(magic), newest), oldest)))
	}
	must.Succeed(t, speaks(newestVersion, newestVersion+5))
	must.Fail(t, speaks(newestVersion+1, newestVersion+5), ErrVersion)
	must.Fail(t, speaks(0, oldestVersion-1), ErrVersion)
	must.Fail(t, readGreeting(bytes.NewBufferString("GET / HTTP/1.1\r\n")), nil, "is no node")
}

func FuzzReadGreeting(f *testing.F) {
	f.Add(greeting())
	f.Fuzz(func(t *testing.T, b []byte) {
		if readGreeting(bytes.NewReader(b)) == nil && (len(b) < greetingSize || !bytes.HasPrefix(b, []byte(magic))) {
			t.Fatalf("%q passed", b)
		}
	})
}
