package keyring

import (
	"encoding/base64"
	"fmt"
	"strings"

	"filippo.io/age"

	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/segment"
)

const (
	// frameSize is what a head has besides its stanzas: the first line, the line with the MAC, and the nonce.
	frameSize = len(crypt.Magic) + len("--- \n") + 43 + 16
	// A stanza's body is in lines of base 64, each of which holds lineBytes in lineSize.
	lineBytes = 48
	lineSize  = 64 + len("\n")
)

// A padded is an [age.Recipient] that stands for several, and follows their stanzas with one that fills the
// header to its fixed size. Every reader of age passes over a stanza that it does not know.
type padded struct {
	recipients  []age.Recipient
	fingerprint string
}

func newPadded(keys []string) (padded, error) {
	p := padded{fingerprint: crypt.Fingerprint(keys)}
	for i, key := range keys {
		r, err := parseRecipient(key)
		if err != nil {
			return p, invalidf("recipient %d %v", i+1, err)
		}
		if isPostQuantum(key) != isPostQuantum(keys[0]) {
			return p, invalid("post-quantum keys (age1pq1…) cannot be mixed with others, which would undo their protection: make all of the recipients one kind")
		}
		p.recipients = append(p.recipients, r)
	}
	if len(keys) == 0 {
		return p, invalid("there is no recipient")
	}
	return p, nil
}

func (p padded) Wrap(fileKey []byte) (stanzas []*age.Stanza, _ error) {
	for _, r := range p.recipients {
		more, err := r.Wrap(fileKey)
		if err != nil {
			return nil, err
		}
		stanzas = append(stanzas, more...)
	}
	label := &age.Stanza{Type: crypt.Label, Args: []string{p.fingerprint, checksum(stanzas), "-"}}
	stanzas = append(stanzas, label)
	room := crypt.HeadSize - frameSize
	for _, s := range stanzas {
		room -= sizeOf(s)
	}
	if room < 0 {
		return nil, invalidf("%d recipients are too many: a file's header has room for 10 post-quantum ones or 165 others, with the identity's own", len(p.recipients))
	}
	label.Body, label.Args[2] = make([]byte, room/lineSize*lineBytes), strings.Repeat("-", 1+room%lineSize)
	return stanzas, nil
}

func firstLine(s *age.Stanza) string { return "-> " + s.Type + " " + strings.Join(s.Args, " ") + "\n" }

func sizeOf(s *age.Stanza) int {
	return len(firstLine(s)) + base64.RawStdEncoding.EncodedLen(len(s.Body)) + len(s.Body)/lineBytes + 1
}

func checksum(stanzas []*age.Stanza) string {
	var sum uint32
	for _, s := range stanzas {
		sum = segment.Checksum(segment.Checksum(sum, []byte(firstLine(s))), s.Body)
	}
	return fmt.Sprintf("%08x", sum)
}

// intact reports whether a header's stanzas are as they were written. age's own MAC needs the key.
func intact(stanzas []*age.Stanza) bool {
	last := len(stanzas) - 1
	return last > 0 && stanzas[last].Type == crypt.Label && len(stanzas[last].Args) == 3 && stanzas[last].Args[1] == checksum(stanzas[:last])
}
