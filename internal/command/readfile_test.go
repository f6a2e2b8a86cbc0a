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
