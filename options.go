package daybook

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/daybook/daybook/internal/codec"
	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/idempotency"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/snapshot/archived"
	"github.com/daybook/daybook/internal/tiering"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// The defaults of [Options].
const (
	defaultSnapshotEvery    = 1_000_000
	defaultSnapshotInterval = 5 * time.Minute
	defaultKeepSnapshots    = 3
)

// Options are the settings of a [Journal]. The zero value is safe and durable. All
// but Setup may change from one Open to the next.
type Options struct {
	// Setup is stored in a new journal and given to [Definition.New] ever after. It
	// is ignored if the journal exists.
	Setup []byte

	// SegmentSize is the size of each log's files: from 4 KiB to 4 GiB, 64 MiB unless
	// set.
	SegmentSize int64
	// MaxRecordSize bounds an input and an event: up to 1 GiB, 16 MiB unless set.
	MaxRecordSize int
	// MinFree is the free disk space under which inputs get [ErrLowDisk]. Unless
	// set, it is four segments and an estimate of the next snapshot, which together
	// are what making room takes. There is no floor if it is negative.
	MinFree int64
	// MaxBacklog bounds how many bytes of records the archiver, and each reader with a [Pacer], may
	// fall behind under load: eight segments unless set, and at least 64 MiB. From half of it on, inputs
	// are slowed towards the rate of that work, but never below 1 MiB a second, and never for work that
	// is failing or stuck. They are not slowed at all if it is negative.
	MaxBacklog int64

	// KeyWindow is how many idempotency keys are remembered, the newest first. Unless set, it is
	// 1,048,576, or as many as a snapshot holds if that is more. Each takes about 36 bytes of
	// memory, and about 14 in a snapshot.
	KeyWindow int
	// NoClock fires [Timers] only by the times of inputs, and never by the wall clock. It is
	// for a program that imports history.
	NoClock bool
	// SurvivePanics keeps the journal running when an input makes the machine panic, call
	// [runtime.Goexit] or emit too much. The call gets a [*PanicError], and other calls wait
	// while a new machine is rebuilt from the last snapshot. A Goexit ends the goroutine that
	// made the call, so only a later call with those bytes gets the error.
	SurvivePanics bool

	// A snapshot falls due after each SnapshotEvery inputs (1,000,000 unless set),
	// and SnapshotInterval after the last one (5 minutes unless set). A negative
	// value turns that rule off. Inputs never wait for a snapshot to be written:
	// those that fall due meanwhile are merged into one.
	SnapshotEvery    int64
	SnapshotInterval time.Duration
	// KeepSnapshots is how many are kept: 3 unless set. History stays live from the
	// oldest of them on.
	KeepSnapshots int

	// Codec names how segments are archived: "gzip", the default, which gunzip reads, or
	// "packed", which is much smaller for JSON, Protobuf and fixed-width records.
	Codec string
	// SnapshotShare is the percentage that archived snapshots may add to the archives: up to 100, and 5
	// unless set. None is archived if it is negative. They make [Reader.StateAt] quick, and let
	// [Reader.Check] use many cores.
	SnapshotShare int
	// NoArchive leaves every segment live until [Journal.Archive] is called.
	NoArchive bool
	// Remote, if set, keeps the whole journal in a bucket too, and lets archives leave the disk.
	Remote Remote

	// Logger gets warnings and the failures of background work: [slog.Default]
	// unless set.
	Logger *slog.Logger
	// Observer is told of each commit and each run of background work.
	Observer Observer

	disk
	membership
}

// disk lets this module's tests replace the file system.
type disk = vfs.Choice

// An Observer is told of a journal's work as each piece ends, for metrics. Any field
// may be nil. The functions run on the journal's own goroutines, so they must be
// quick, and must not call the journal.
type Observer struct {
	Commit func(Commit)
	// Task may be called from several goroutines at once.
	Task func(TaskRun)
}

// A Commit is the inputs that shared one fsync.
type Commit struct {
	Inputs, Events int
	// Duration runs from the arrival of the first input until all could be answered.
	// Fsync is the part of it that the fsync took.
	Duration, Fsync time.Duration
}

// A TaskRun is one run of background work. One that [Journal.Close] cuts short is not
// reported.
type TaskRun struct {
	// Task is as in [Failure].
	Task     string
	Duration time.Duration
	// Segments counts those that it archived or uploaded.
	Segments int
	Err      error
}

// settings are Options that have been checked, with every default filled in.
type settings struct {
	Options
	codec *codec.Codec
}

func (o Options) resolve() (settings, error) {
	s := settings{Options: o}
	var errSegment, errRecord, errCodec error
	s.SegmentSize, errSegment = wal.SegmentSize(o.SegmentSize)
	s.MaxRecordSize, errRecord = wal.RecordSize(o.MaxRecordSize)
	s.codec, errCodec = codec.Named(o.Codec)
	s.SnapshotEvery = cmp.Or(o.SnapshotEvery, defaultSnapshotEvery)
	s.SnapshotInterval = cmp.Or(o.SnapshotInterval, defaultSnapshotInterval)
	s.KeepSnapshots = cmp.Or(o.KeepSnapshots, defaultKeepSnapshots)
	s.SnapshotShare = cmp.Or(o.SnapshotShare, archived.DefaultShare)
	s.Logger = cmp.Or(o.Logger, slog.Default())

	err := errors.Join(errSegment, errRecord, errCodec, o.Remote.check())
	if s.KeepSnapshots < 0 {
		err = errors.Join(err, fmt.Errorf("cannot keep %d snapshots: keep at least 1", s.KeepSnapshots))
	}
	if s.SnapshotShare > 100 {
		err = errors.Join(err, fmt.Errorf("archived snapshots cannot add %d%% to the archives: the share is at most 100", s.SnapshotShare))
	}
	if s.KeyWindow < 0 || s.KeyWindow > idempotency.MaxWindow {
		err = errors.Join(err, fmt.Errorf("cannot remember %d keys: the window is from 1 to %d", s.KeyWindow, idempotency.MaxWindow))
	}
	if errRecord == nil && len(o.Setup) > s.MaxRecordSize {
		err = errors.Join(err, fmt.Errorf("the setup is %w: %d bytes, and the limit is %d", ErrTooLarge, len(o.Setup), s.MaxRecordSize))
	}
	return s, err
}

func (s settings) site(dir string) journal.Site {
	return journal.Site{FS: vfs.Of(s.Options), Dir: dir, Connect: s.Remote.Connect.internal(), Keys: s.Remote.Keyring}
}

func (s settings) policy() tiering.Policy {
	return tiering.Policy{Codec: s.codec, SnapshotShare: max(s.SnapshotShare, 0), Bucket: s.Remote.bucket(), Logger: s.Logger}
}

func (s settings) background(def Definition) tiering.Settings {
	return tiering.Settings{
		Schedule: tiering.Schedule{SnapshotEvery: s.SnapshotEvery, SnapshotInterval: s.SnapshotInterval, NoArchive: s.NoArchive},
		Version:  def.Version, KeepSnapshots: s.KeepSnapshots, MinFree: s.MinFree, MaxBacklog: s.MaxBacklog, SegmentSize: s.SegmentSize,
		OnCommit: s.Observer.commit, OnRun: s.Observer.run,
	}
}

func (o Observer) commit(stats commit.Stats) {
	if o.Commit != nil {
		o.Commit(Commit(stats))
	}
}

func (o Observer) run(r tiering.Run) {
	if o.Task != nil {
		o.Task(TaskRun(r))
	}
}
