package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/vfs"
)

// Each input that a machine failed on is saved in panicsDir, in two files that are named after the
// time: its bytes, and a report whose first line is the reason.
const (
	panicsDir           = "panics"
	panicTime           = "20060102T150405.000000000Z"
	inputExt, reportExt = ".input", ".txt"
	maxPanics           = 20
	maxReason           = 500
)

// A SavedPanic is an input that a machine failed on. Package daybook documents its fields.
type SavedPanic struct {
	File   string
	Time   time.Time
	Reason string
}

// SavePanic keeps an input and a report for the operator, drops the oldest beyond the limit, and
// returns the input's file as a path from the folder.
func (f *Folder) SavePanic(input []byte, reason, details string) (string, error) {
	dir := filepath.Join(f.Dir, panicsDir)
	if err := vfs.MakeDir(f.FS, dir); err != nil {
		return "", err
	}
	saved, err := f.panicTimes()
	if err != nil {
		return "", err
	}
	now := time.Now()
	if len(saved) > 0 && !now.After(saved[0]) {
		now = saved[0].Add(1)
	}
	for _, old := range saved[min(len(saved), maxPanics-1):] {
		for _, ext := range []string{reportExt, inputExt} {
			if err := f.FS.Remove(filepath.Join(f.Dir, panicFile(old, ext))); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
	}
	write := func(ext string, data []byte) error {
		return vfs.Publish(f.FS, vfs.Draft{Path: filepath.Join(f.Dir, panicFile(now, ext)), Temp: filepath.Join(dir, "next"+vfs.TempSuffix), Write: vfs.Bytes(data)})
	}
	if err := write(inputExt, input); err != nil {
		return "", err
	}
	return panicFile(now, inputExt), write(reportExt, fmt.Appendf(nil, "%s\n\n%s", reason, details))
}

func panicFile(at time.Time, ext string) string {
	return path.Join(panicsDir, at.UTC().Format(panicTime)+ext)
}

// panicTimes names the saved inputs, newest first.
func (f *Folder) panicTimes() ([]time.Time, error) {
	names, err := vfs.ListIfExists(f.FS, filepath.Join(f.Dir, panicsDir))
	var times []time.Time
	for _, name := range names {
		if at, err := time.Parse(panicTime+inputExt, name); err == nil {
			times = append(times, at)
		}
	}
	slices.SortFunc(times, func(a, b time.Time) int { return b.Compare(a) })
	return times, err
}

// Panics lists the saved inputs, newest first. One whose report cannot be read has no reason.
func (f *Folder) Panics() (saved []SavedPanic, _ error) {
	times, err := f.panicTimes()
	for _, at := range times[:min(len(times), maxPanics)] {
		p := SavedPanic{File: panicFile(at, inputExt), Time: at}
		if report, err := f.FS.Open(filepath.Join(f.Dir, panicFile(at, reportExt))); err == nil {
			line, _ := bufio.NewReaderSize(io.NewSectionReader(report, 0, maxReason), maxReason).ReadString('\n')
			p.Reason = strings.ToValidUTF8(strings.TrimSpace(line), "")
			report.Close()
		}
		saved = append(saved, p)
	}
	return saved, err
}
