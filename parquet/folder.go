package parquet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/parquetfile"
	"github.com/daybook/daybook/internal/span"
)

const (
	lockName    = ".daybook-export.lock"
	indexName   = ".daybook-export.json"
	dayLayout   = time.DateOnly + ".parquet"
	secondsADay = 24 * 60 * 60
	// maxIndexSpans bounds what the index keeps of runs with ever new bounds. Forgetting costs only reading.
	maxIndexSpans = 16
)

// A day counts the days in UTC since 1970.
type day int64

func dayOf(t time.Time) day { return day(t.Truncate(24*time.Hour).Unix() / secondsADay) }

func (d day) start() time.Time { return time.Unix(int64(d)*secondsADay, 0).UTC() }

func (d day) span() span.Span {
	return span.New(1, math.MaxUint64, d.start(), (d + 1).start().Add(-time.Nanosecond))
}

// A note is in the footer of each day's file. It changes in the same rename as the rows do, so
// it alone decides whether a record is there.
type note struct {
	Log Log `json:"log"`
	Day day `json:"day"`
	// Decoded is false if the program had no JSON for the machine.
	Decoded bool `json:"decoded"`
	summary
}

// A summary says which records a file holds and how many, their lowest seq, and the checkpoint at their highest.
type summary struct {
	Holds coverage           `json:"holds"`
	Rows  uint64             `json:"rows"`
	First uint64             `json:"first"`
	Last  daybook.Checkpoint `json:"last"`
}

func (s summary) equal(t summary) bool { return s.Last == t.Last && slices.Equal(s.Holds, t.Holds) }

// An index saves a run from reading the history that earlier ones have. A folder is right without it.
type index struct {
	Log  Log      `json:"log"`
	Done coverage `json:"done"`
	// Days are the files that Done relies on.
	Days map[day]summary `json:"days"`
	// Last is at the highest seq in either, and so stands for the history that they are about.
	Last daybook.Checkpoint `json:"last"`
}

// A folder is a locked folder of days' files.
type folder struct {
	*export
	dir   string
	lock  *os.File
	files map[day]dayFile
	index index
}

type dayFile struct {
	note
	info fs.FileInfo
}

func (f *folder) path(d day) string { return filepath.Join(f.dir, d.start().Format(dayLayout)) }

// openFolder locks dir, and checks that all its days' files can be continued.
func (x *export) openFolder(ctx context.Context, dir string) (_ *folder, err error) {
	f := &folder{export: x, dir: dir, files: map[day]dayFile{}}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	if f.lock, err = openLocked(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, dir); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{f.loadIndex, f.loadFiles, f.checkHistory, f.forgetLostDays} {
		if err := step(ctx); err != nil {
			f.lock.Close()
			return nil, err
		}
	}
	return f, nil
}

// loadIndex passes over an index that is damaged, or of another history.
func (f *folder) loadIndex(ctx context.Context) error {
	f.index = index{Log: f.opts.Log, Days: map[day]summary{}}
	text, err := os.ReadFile(filepath.Join(f.dir, indexName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var saved index
	if json.Unmarshal(text, &saved) != nil || saved.Log != f.opts.Log || saved.Days == nil || saved.Last.Seq != saved.lastSeq() {
		return nil
	}
	ours, err := f.isOurs(ctx, saved.Last)
	if ours {
		f.index = saved
	}
	return err
}

func (in *index) lastSeq() (seq uint64) {
	for _, s := range in.Done {
		seq = max(seq, s.To)
	}
	for _, s := range in.Days {
		seq = max(seq, s.Last.Seq)
	}
	return seq
}

// isOurs reports whether a checkpoint is in this history.
func (f *folder) isOurs(ctx context.Context, c daybook.Checkpoint) (bool, error) {
	here, err := f.checkpointAt(ctx, c.Seq)
	if errors.Is(err, daybook.ErrPastEnd) {
		return false, nil
	}
	if errors.Is(err, daybook.ErrPruned) { // only the id is left to go by
		info, err := f.reader.Info(ctx)
		return info.Journal == c.Journal || slices.ContainsFunc(info.Ancestors, func(a daybook.Ancestor) bool { return a.Journal == c.Journal }), err
	}
	return err == nil && here == c, err
}

// loadFiles also removes the drafts of a run that was killed.
func (f *folder) loadFiles(context.Context) error {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		target := strings.TrimPrefix(strings.TrimSuffix(strings.TrimSuffix(name, scratchSuffix), draftSuffix), ".")
		date, err := time.Parse(dayLayout, target)
		switch {
		case err != nil:
		case name == target:
			if f.files[dayOf(date)], err = f.loadFile(dayOf(date)); err != nil {
				return err
			}
		case name == hidden(target, draftSuffix), name == hidden(target, scratchSuffix):
			if err := os.Remove(filepath.Join(f.dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *folder) loadFile(d day) (file dayFile, err error) {
	path := f.path(d)
	if file.info, err = os.Lstat(path); err != nil {
		return file, err
	}
	if !file.info.Mode().IsRegular() {
		return file, occupied("%s is not a regular file", path)
	}
	opened, err := os.Open(path)
	if err != nil {
		return file, err
	}
	defer opened.Close()
	footer, err := parquetfile.ReadFooter(opened, file.info.Size())
	switch {
	case errors.Is(err, parquetfile.ErrForeign):
		return file, occupied("%s cannot be continued: %v", path, err)
	case err != nil:
		return file, err
	case json.Unmarshal(footer.Note, &file.note) != nil || file.Day != d:
		return file, occupied("%s was not exported as that day's file", path)
	case file.Log != f.opts.Log:
		return file, occupied("%s is an export of the log %s", path, file.Log)
	case !slices.Equal(footer.Columns, f.columns) || file.Decoded != (f.converter.decode != nil):
		return file, occupied("%s was exported with other columns, by another program or another version", path)
	}
	return file, nil
}

// checkHistory refuses files that have records which this journal does not.
func (f *folder) checkHistory(ctx context.Context) error {
	var others []string
	for _, d := range slices.Sorted(maps.Keys(f.files)) {
		if listed, ok := f.index.Days[d]; ok && listed.equal(f.files[d].summary) {
			continue
		}
		ours, err := f.isOurs(ctx, f.files[d].Last)
		if err != nil {
			return err
		}
		if !ours {
			others = append(others, filepath.Base(f.path(d)))
		}
	}
	const shown = 10
	if len(others) > shown {
		others = append(others[:shown], fmt.Sprintf("and %d more", len(others)-shown))
	}
	if len(others) > 0 {
		return occupied("%s has records that this journal does not, which has forked, is behind, or is another journal: %s",
			f.dir, strings.Join(others, ", "))
	}
	return nil
}

// forgetLostDays makes the run go back for each wanted day whose file is not as the index has it:
// deleted, replaced by an older one, or extended by a run that was killed.
func (f *folder) forgetLostDays(ctx context.Context) error {
	before := len(f.index.Days)
	for d, listed := range f.index.Days {
		if !listed.equal(f.files[d].summary) && !f.wanted.Intersect(d.span()).IsEmpty() {
			f.index.Done = f.index.Done.within(span.New(1, listed.First-1, time.Time{}, time.Time{}))
			delete(f.index.Days, d)
		}
	}
	if len(f.index.Days) == before {
		return nil
	}
	return f.saveIndex(ctx)
}

// saveIndex adds spans whose records are all in published files.
func (f *folder) saveIndex(ctx context.Context, done ...span.Span) (err error) {
	in := &f.index
	for _, s := range done {
		in.Done = in.Done.with(s)
	}
	in.Done = in.Done[max(len(in.Done)-maxIndexSpans, 0):]
	for d, file := range f.files {
		if _, listed := in.Days[d]; !listed {
			in.Days[d] = file.summary
		}
	}
	if in.Last, err = f.checkpointAt(ctx, in.lastSeq()); err != nil {
		return err
	}
	path := filepath.Join(f.dir, indexName)
	old, err := os.Lstat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d, err := newDraft(path, old)
	if err != nil {
		return err
	}
	defer d.close()
	if err := json.NewEncoder(d).Encode(in); err != nil {
		return err
	}
	return d.publish()
}
