package daybook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/store"
	"github.com/daybook/daybook/internal/vfs"
)

// A Journal is the one writer of a journal's folder, and runs its machine. Its
// methods may be called from many goroutines.
type Journal struct {
	def      Definition
	opts     settings
	lock     io.Closer
	recovery Recovery

	sequencer *sequencer
	keeper    *keeper
	reader    *Reader
	close     func() error
}

// Open runs def's machine on the journal in dir, and makes one if dir is missing or
// empty. ctx bounds only the opening.
//
// It restores the newest usable snapshot, replays the inputs after it, and compares
// their events with the event log. It mends what a crash can leave. It refuses
// anything else with a [*DamageError] or a [*DivergenceError].
func Open(ctx context.Context, dir string, def Definition, opts Options) (*Journal, error) {
	s, err := opts.resolve()
	if err = errors.Join(err, def.check()); err != nil {
		return nil, err
	}
	f, lock, err := lockOrCreate(dir, def, s)
	if err != nil {
		return nil, err
	}
	f.connect(s.Remote.Connect)
	reader := newReader(f, nil)
	r := &recovery{folder: f.remembering(&reader.recent.snapshots), def: def, opts: s}
	if err = f.checkRemote(s.Remote, s.Logger); err == nil {
		err = r.run(ctx)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}

	j := &Journal{def: def, opts: s, lock: lock, recovery: r.Recovery}
	j.close = sync.OnceValue(j.shutDown)
	j.sequencer = newSequencer(r.machine, r.inputs, r.events, s.MaxRecordSize, r.stamp)
	f.inputs.Horizon, f.events.Horizon = &j.sequencer.inputHorizon, &j.sequencer.eventHorizon
	j.keeper = newKeeper(r.folder, j.sequencer, def, s, r.snapshotted)
	j.keeper.reserve.noteSnapshot(r.restoredBytes, 0)
	j.keeper.reserve.logged.Store(r.replayedBytes)
	j.reader, reader.keeper = reader, j.keeper
	j.sequencer.admit, j.sequencer.applied = j.keeper.checkRoom, j.keeper.noteInput
	j.sequencer.committed = s.Observer.Commit
	go j.sequencer.commitLoop()
	go j.keeper.run()
	return j, nil
}

func lockOrCreate(dir string, def Definition, s settings) (*folder, io.Closer, error) {
	// A folder that is refused is left without so much as a lock file.
	if _, err := findFolder(s.fs, dir); errors.Is(err, errVacant) {
		if err := checkCreate(dir, def, s); err != nil {
			return nil, nil, err
		}
	} else if err != nil {
		return nil, nil, err
	}
	if err := vfs.MakeDir(s.fs, dir); err != nil {
		return nil, nil, err
	}
	lock, err := store.Lock(s.fs, dir)
	if err != nil {
		return nil, nil, err
	}
	f, err := findFolder(lock, dir)
	if errors.Is(err, errVacant) {
		f, err = createFolder(lock, dir, recordZero{Machine: def.Name, Setup: s.Setup}, time.Now())
	}
	if err != nil {
		lock.Close()
		return nil, nil, err
	}
	return f, lock, nil
}

func checkCreate(dir string, def Definition, s settings) error {
	switch stranger, err := store.Stranger(s.fs, dir); {
	case err != nil:
		return err
	case stranger != "":
		// Another writer may have made the journal just now.
		if _, err := findFolder(s.fs, dir); err == nil {
			return nil
		}
		return fmt.Errorf("%w in %s, and it holds other things, such as %q: choose a new or empty folder", ErrNoJournal, dir, stranger)
	}
	if s.Remote.uploads() && s.Remote.URL == "" {
		return errNoBucket
	}
	// A setup that the machine refuses would make a journal that never opens.
	_, err := newMachine(def, Info{Setup: s.Setup}, nil)
	return err
}

// Reader returns a reader of this journal. Unlike one from [OpenReader], it follows
// without polling, and its status has the failures of background work.
func (j *Journal) Reader() *Reader { return j.reader }

// Recovery says what [Open] had to do.
func (j *Journal) Recovery() Recovery { return j.recovery }

// Done is closed when the journal has stopped or been closed, and has answered every
// input.
func (j *Journal) Done() <-chan struct{} { return j.sequencer.ended }

// Err returns nil while the journal takes inputs, and then [ErrStopped] or
// [ErrClosed].
func (j *Journal) Err() error { return j.sequencer.err() }

// Close answers the inputs under way, stops the archiver and the uploads, writes a snapshot so that
// the next Open replays nothing, and releases the journal. If the journal had
// stopped, it writes no snapshot and returns why.
func (j *Journal) Close() error { return j.close() }

func (j *Journal) shutDown() error {
	j.sequencer.drain()
	idle, err := j.keeper.shutDown()
	if errors.Is(err, ErrStopped) {
		err = nil // closeLogs gives it
	}
	err = errors.Join(err, j.sequencer.closeLogs())
	if idle {
		return errors.Join(err, j.lock.Close())
	}
	// No other writer may start while this archiver could still move a file.
	j.opts.Logger.Warn("the archiver is stuck on its disk or its bucket, and keeps the journal locked until it returns or this process ends")
	go func() {
		<-j.keeper.ended
		j.lock.Close()
	}()
	return err
}
