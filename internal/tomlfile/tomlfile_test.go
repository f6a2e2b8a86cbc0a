package tomlfile

import (
	"strings"
	"testing"
)

func TestDeeplyNestedTOMLIsRefused(t *testing.T) {
	for _, text := range []string{
		"a = " + strings.Repeat("[", 100), "a = " + strings.Repeat("{a = ", 100), strings.Repeat("a.", 100) + "a = 1",
		"[" + strings.Repeat(`"a".`, 100) + "a]", "a = " + strings.Repeat(`["]", ']', """]"""", # ]`+"\n", 100),
	} {
		if _, _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), "nested more than") {
			t.Errorf("%.30q gives %v", text, err)
		}
	}
	flat := strings.Repeat("[.{", 100)
	for _, text := range []string{`a = "\"` + flat + `"`, "a = '" + flat + "'", "a = 1 # " + flat, "a = '''\n" + flat + "'''", "\xff\xfea\x00=\x001\x00"} {
		if keys, _, err := Decode([]byte(text)); err != nil || len(keys) != 1 {
			t.Errorf("%.30q gives %v, %v", text, keys, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("dir = 'a' # b\n[[key]]\nc.d = [{e = \"\"\"f\"\"\"}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, meta, err := Decode(data)
		if err != nil {
			return
		}
		for _, key := range meta.Keys() {
			if len(key) > maxNesting*maxNesting {
				t.Fatalf("a key of %d parts was let through", len(key))
			}
		}
	})
}
