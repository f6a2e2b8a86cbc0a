package digest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

var (
	sample     = Of("0123456789abcdef0123456789abcdef", rangeOf(0, 13))
	sampleText = sample.String() + "\n"
	sampleJSON = fmt.Sprintf(`{"journal":%q,"inputs":12,"digest":%q}`, sample.Journal, sample.Hash) + "\n"
)

func TestDigestsAreReadAsPeopleSaveThem(t *testing.T) {
	for _, form := range []string{sampleText, sampleJSON, strings.ReplaceAll(sampleJSON, ",", ",\n  "), strings.ReplaceAll(sampleText, " ", ":\t")} {
		for _, text := range []string{
			form, "\ufeff" + form, strings.ToUpper(form), strings.ReplaceAll(form, "\n", "\r\n"), strings.ReplaceAll(form, "\n", "\r"),
			strings.ReplaceAll(form, "\n", " \n\n  "), "Journal digests\nDigest 2026\n" + form, "# was " + sample.Hash + "\n" + form + "Regards\n",
		} {
			for _, whole := range []string{strings.TrimSpace(text), text + text + text} {
				got, err := Parse([]byte(whole))
				if err != nil || !slices.Equal(got, slices.Repeat([]Digest{sample}, strings.Count(strings.ToLower(whole), sample.Journal))) {
					t.Errorf("%q gives %v, %v", whole, got, err)
				}
			}
		}
	}
}

func TestNoPartOfADigestIsPassedOver(t *testing.T) {
	lines := strings.SplitAfter(sampleText, "\n")
	for text, words := range map[string]string{
		lines[0] + lines[1]:                                `line 5: the text ends before the line "digest HASH"`,
		lines[0] + lines[2]:                                `line 5: expected "inputs COUNT"`,
		lines[1] + lines[2]:                                `line 5: expected "journal ID"`,
		lines[0][:20]:                                      "line 4: the journal's id must be 32 hex digits",
		"> " + strings.Join(lines, "> "):                   `line 4: expected "journal ID"`,
		sampleText[:len(sampleText)-2]:                     "line 6: the digest must be 64 hex digits",
		strings.Replace(sampleText, "s 12", "s -1", 1):     "line 5: the count of inputs",
		sampleJSON[:50]:                                    "line 4: the JSON that begins here is not whole",
		strings.Replace(sampleJSON, `"inputs":12,`, "", 1): "lacks one",
		strings.Replace(sampleJSON, ":12", ":1.5", 1):      `"inputs" cannot be the JSON number 1.5`,
	} {
		_, err := Parse([]byte(sampleText + text))
		must.Fail(t, err, nil, words)
	}
	_, err := Parse([]byte("Digests\n\n"))
	must.Fail(t, err, nil, "no digest")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("\ufeffTitle\r\n# note\n" + sampleText + sampleJSON))
	f.Fuzz(func(t *testing.T, text []byte) {
		digests, _ := Parse(text)
		for _, d := range digests {
			if again, err := Parse([]byte(d.String())); err != nil || len(again) != 1 || again[0] != d {
				t.Fatalf("%v is read back as %v, %v", d, again, err)
			}
		}
	})
}
