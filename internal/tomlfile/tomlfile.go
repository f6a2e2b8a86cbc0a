// Package tomlfile decodes the TOML files that people write: settings and keys.
package tomlfile

import (
	"fmt"
	"regexp"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxNesting bounds the depth of a TOML file's arrays, tables and dotted keys. The
// decoder's memory grows with the square of that depth.
const maxNesting = 16

// stringOrComment matches the parts of a TOML file in which a bracket or a dot is only text.
var stringOrComment = regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*`)

// Decode returns the top-level keys of a TOML file, which may be UTF-16 with a byte
// order mark, as Windows PowerShell writes it. It refuses deep nesting.
func Decode(data []byte) (keys map[string]toml.Primitive, _ toml.MetaData, _ error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, toml.MetaData{}, err
	}
	var brackets, dots int
	for _, c := range stringOrComment.ReplaceAll(text, nil) {
		switch c {
		case '[', '{':
			brackets++
		case ']', '}':
			brackets--
		case '.':
			dots++
		case '\n', ',', '=':
			dots = 0
		}
		if brackets+dots > maxNesting {
			return nil, toml.MetaData{}, fmt.Errorf("its arrays, tables or keys are nested more than %d deep", maxNesting)
		}
	}
	meta, err := toml.Decode(string(text), &keys)
	return keys, meta, err
}
