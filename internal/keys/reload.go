package keys

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/daybook/daybook/internal/tomlfile"
)

// Reload reads a keys file again, and returns the keys to use in place of k, even with an
// error. No mistake in the file may keep a deleted key alive, and a mistake in one entry
// should not lock everyone out. So a file with a mistake grants nothing new, and leaves
// in force only those of k's keys that it still lists. A file that cannot be read lists none.
func (r Rules) Reload(k *Set, path string) (*Set, error) {
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		// It would seem empty, though nobody can have deleted a key from it.
		return k, fmt.Errorf("%s is a pipe, which can be read only once: restart the server to change its keys", path)
	}
	text, err := readKeysFile(path)
	if err != nil {
		return new(Set), err
	}
	keys, err := r.Parse(text)
	if err != nil {
		return r.stillListed(k, text), fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

var entryHeader = regexp.MustCompile(`(?m)^[ \t]*\[\[[ \t]*key[ \t]*\]\]`)

// stillListed parses each entry of a faulty file by itself.
func (r Rules) stillListed(k *Set, text string) *Set {
	kept := &Set{holders: map[[sha256.Size]byte]Holder{}}
	var reassigned [][sha256.Size]byte
	for _, fields := range entryHeader.Split(text, -1)[1:] {
		entry, err := r.Parse("[[key]]" + fields)
		if err != nil {
			entry, err = r.Parse("[[key]]" + validLines(fields))
		}
		if err != nil {
			continue
		}
		for sum, c := range entry.holders {
			if k.holders[sum] == c {
				kept.holders[sum] = c
			} else {
				reassigned = append(reassigned, sum)
			}
		}
	}
	for _, sum := range reassigned {
		delete(kept.holders, sum)
	}
	return kept
}

// validLines leaves out the lines that are not TOML, such as a token that was appended to
// the file by mistake, and stops at a table's header, where the entry ends.
func validLines(fields string) string {
	var valid strings.Builder
	for line := range strings.Lines(fields) {
		if strings.HasPrefix(strings.TrimSpace(line), "[") {
			break
		}
		if _, _, err := tomlfile.Decode([]byte(line)); err == nil {
			valid.WriteString(line)
		}
	}
	return valid.String()
}
