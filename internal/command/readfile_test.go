package command

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestSettingsFileThatNeverEndsIsRefused(t *testing.T) {
	dir := t.TempDir()
	huge, fifo := filepath.Join(dir, "huge.toml"), filepath.Join(dir, "fifo")
	if err := os.WriteFile(huge, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(huge, 1<<30); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{huge: "larger than 1 MiB", "/dev/zero": "larger than 1 MiB", fifo: "a pipe that nothing", dir: "is a directory"} {
		if _, err := readConfig(path, nil); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gives %v, want %q", path, err, want)
		}
	}
}

func TestSettingsMayComeFromAPipeOrBeEmpty(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fmt.Fprintln(w, `dir = "piped"`)
	w.Close()
	for path, want := range map[string]scalar{fmt.Sprint("/dev/fd/", r.Fd()): "piped", os.DevNull: ""} {
		if values, err := readConfig(path, []string{"dir"}); err != nil || values["dir"] != want {
			t.Errorf("%s gives %v, %v", path, values, err)
		}
	}
}

func TestDeeplyNestedTOMLIsRefused(t *testing.T) {
	for _, text := range []string{
		"a = " + strings.Repeat("[", 100), "a = " + strings.Repeat("{a = ", 100), strings.Repeat("a.", 100) + "a = 1",
		"[" + strings.Repeat(`"a".`, 100) + "a]", "a = " + strings.Repeat(`["]", ']', """]"""", # ]`+"\n", 100),
	} {
		if _, _, err := DecodeTOML([]byte(text)); err == nil || !strings.Contains(err.Error(), "nested more than") {
			t.Errorf("%.30q gives %v", text, err)
		}
	}
	flat := strings.Repeat("[.{", 100)
	for _, text := range []string{`a = "\"` + flat + `"`, "a = '" + flat + "'", "a = 1 # " + flat, "a = '''\n" + flat + "'''", "\xff\xfea\x00=\x001\x00"} {
		if keys, _, err := DecodeTOML([]byte(text)); err != nil || len(keys) != 1 {
			t.Errorf("%.30q gives %v, %v", text, keys, err)
		}
	}
}

func FuzzDecodeTOML(f *testing.F) {
	f.Add([]byte("dir = 'a' # b\n[[key]]\nc.d = [{e = \"\"\"f\"\"\"}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, meta, err := DecodeTOML(data)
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
