package tiering

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/daybook/daybook/internal/commit"
	"github.com/daybook/daybook/internal/copies"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/machine"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/replica"
	"github.com/daybook/daybook/internal/retry"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/wal"
)

// startWait is how long a start waits in all for the bucket to say whether the folder may write. After
// that the journal runs, and stops if a late answer is no.
const startWait = 2 * time.Second

// A Start takes a folder, in whatever state, to a journal that may write to its disk and its bucket.
type Start struct {
	Site        journal.Site
	Machine     machine.Definition
	Setup       []byte
	SegmentSize int64
	KeyWindow   int
	Policy      Policy
	// Member says that the journal belongs to a cluster. The bucket is then left to [Background.Lead],
	// except that a start which has to create or resume the journal asks it as any other does.
	Member bool

	// waited is the part of startWait that is spent. A failure spends it all.
	waited time.Duration
	// location is that of the bucket which is being asked.
	location remote.Location
}

// Started is a recovered journal, whose folder is locked.
type Started struct {
	Folder *journal.Folder
	Lock   io.Closer
	Mover  *Mover
	commit.Recovered
}

// Run resumes or creates the journal if the folder is empty, recovers it, and claims its bucket.
func (s *Start) Run(ctx context.Context) (started Started, err error) {
	if s.Member {
		if err := s.Policy.Bucket.CheckMember(); err != nil {
			return Started{}, err
		}
	} else if err := s.Site.CheckNotMember("start it as that node, or make it leave the cluster first"); err != nil {
		return Started{}, err
	}
	if s.Policy.Bucket.Resume {
		if err := s.resume(ctx); err != nil {
			return Started{}, err
		}
	}
	bucket, creating := s.Policy.Bucket, false
	s.location = bucket.Location
	started.Folder, started.Lock, err = journal.LockOrCreate(s.Site, journal.Info{Machine: s.Machine.Name, Setup: s.Setup}, func() error {
		creating = true
		return s.mayCreate(ctx)
	})
	if err != nil {
		return Started{}, err
	}
	if creating && bucket.URL != "" && !bucket.New {
		err = changeLocation(started.Folder, func(saved *remote.SavedLocation) {
			*saved = remote.SavedLocation{Location: bucket.Location, Unasked: true}
		})
	}
	if started.Mover = NewMover(started.Folder, s.Policy); err == nil {
		started.Recovered, err = s.recover(ctx, started.Mover)
	}
	if errors.Is(err, replica.ErrBehind) {
		if started.Mover = NewMover(started.Folder, s.Policy); s.catchesUp(ctx, started.Mover) {
			started.Recovered, err = s.recover(ctx, started.Mover)
		}
	}
	if err != nil {
		started.Lock.Close()
		return Started{}, err
	}
	return started, nil
}

func (s *Start) writerOptions() wal.WriterOptions {
	return wal.WriterOptions{SegmentSize: s.SegmentSize, Logger: s.Policy.Logger}
}

func (s *Start) dial() (*remote.Client, error) {
	client, err := remote.Dial(s.Site.Connect, s.Policy.Bucket.Location)
	if err != nil {
		return nil, err
	}
	return client.WithLogger(s.Policy.Logger).WithKeys(s.Site.Keys), nil
}

func resumable(site journal.Site) (bool, error) {
	if vacant, err := site.Vacant(); vacant || err != nil {
		return vacant, err
	}
	return replica.Interrupted(site)
}

// resume does nothing if the folder has a journal, or the bucket has none.
func (s *Start) resume(ctx context.Context) error {
	bucket := s.Policy.Bucket
	if ok, err := resumable(s.Site); !ok {
		return err
	} else if bucket.URL == "" {
		return errResumeURL
	}
	client, err := s.dial()
	if err != nil {
		return err
	}
	from, err := replica.Find(ctx, client, bucket.Journal)
	if errors.Is(err, journal.ErrNoJournal) && bucket.Journal == "" {
		s.Policy.Logger.Warn("there is nothing to resume, so a new journal is created", "bucket", bucket.String())
		return nil
	} else if err != nil {
		return err
	}
	site, lock, err := s.Site.MakeAndLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if ok, err := resumable(site); !ok {
		return err
	}
	return replica.Resume(ctx, from, site, s.Machine.Name, s.writerOptions())
}

// mayCreate refuses before a file is written, if it can. The claim asks the bucket again.
func (s *Start) mayCreate(ctx context.Context) error {
	bucket := s.Policy.Bucket
	if err := bucket.CheckNew(); err != nil {
		return err
	}
	// A setup that the machine refuses would make a journal that never opens.
	if _, err := s.Machine.Start(s.Setup); err != nil || bucket.URL == "" || bucket.Resume || bucket.New {
		return err
	}
	_, err := s.ask(ctx, func(ctx context.Context) error {
		client, err := s.dial()
		if err != nil {
			return err
		}
		return replica.CheckVacant(ctx, client, segment.ID{})
	})
	return err
}

// ask puts a question to the bucket, if there is time left. Its error is only a refusal, or that of ctx.
func (s *Start) ask(ctx context.Context, question func(context.Context) error) (answered bool, _ error) {
	if s.waited >= startWait {
		return false, nil
	}
	began := time.Now()
	limited, cancel := context.WithTimeout(retry.WithPatience(ctx, 0), startWait-s.waited)
	defer cancel()
	err := question(limited)
	s.waited += time.Since(began)
	if _, newer := errors.AsType[*segment.VersionError](err); err == nil || newer || replica.Fatal(err) || errors.Is(err, copies.ErrOtherBucket) || errors.Is(err, crypt.ErrKey) {
		return true, err
	}
	s.waited = startWait
	if ctx.Err() == nil {
		s.Policy.Logger.Warn("the bucket has not answered, so the journal starts, and stops later if the bucket refuses this folder", "bucket", s.location.String(), "error", err)
	}
	return false, ctx.Err()
}

// recover claims the bucket last, so that a start which fails does not stop a writer elsewhere.
func (s *Start) recover(ctx context.Context, m *Mover) (commit.Recovered, error) {
	if err := s.checkChosen(ctx, m.folder); err != nil {
		return commit.Recovered{}, err
	}
	encrypted, err := m.checkKeys()
	if err != nil {
		return commit.Recovered{}, err
	}
	if m.member = s.Member; !m.member {
		if err := m.Attach(); err != nil {
			return commit.Recovered{}, err
		}
	}
	s.location = m.bucket.Location
	if m.writer != nil {
		if _, err := s.ask(ctx, func(ctx context.Context) error { return m.writer.Check(ctx, s.writerOptions()) }); err != nil {
			return commit.Recovered{}, err
		}
	}
	recovered, err := commit.Recover(ctx, m.folder, s.Machine, commit.RecoverOptions{SegmentSize: s.SegmentSize, KeyWindow: s.KeyWindow, Replicated: s.Member, Encrypted: encrypted && !s.Member, Logger: s.Policy.Logger})
	if err != nil {
		return recovered, err
	}
	if err = m.Remember(); err == nil && m.writer != nil {
		_, err = s.ask(ctx, m.writer.Claim)
	}
	// A claim has done this already, with what the bucket remembers.
	if err == nil && encrypted {
		err = m.rememberRecipients()
	}
	if err != nil {
		return commit.Recovered{}, errors.Join(err, recovered.Disk.Close())
	}
	m.Pin(ctx)
	return recovered, nil
}

// checkChosen refuses a folder that does not go on from the journal which the settings name.
func (s *Start) checkChosen(ctx context.Context, f *journal.Folder) error {
	id := s.Policy.Bucket.Journal
	if id == "" {
		return nil
	}
	lineage, err := f.History().Lineage(ctx)
	if err == nil && !lineage.Includes(id) {
		return journal.OptionError(fmt.Sprintf("%s holds journal %s, which is not %.40q and does not descend from it", f.Dir, lineage.Journal, id))
	}
	return err
}

// catchesUp checks a refused folder once more. The last group of a writer that has crashed may have
// reached the bucket only during this start, and a check takes it from there.
func (s *Start) catchesUp(ctx context.Context, m *Mover) bool {
	if m.Attach() != nil {
		return false
	}
	answered, err := s.ask(ctx, func(ctx context.Context) error { return m.writer.Check(ctx, s.writerOptions()) })
	return answered && err == nil
}

// Store returns where the journal's commits go, and a function that runs the wait for the last of them.
func (s Started) Store() (_ commit.Store, draining func(drain func())) {
	if s.Mover.policy.Bucket.Ack {
		store := replica.NewAckStore(s.Disk, s.Mover.writer)
		return store, store.Drain
	}
	return s.Disk, func(drain func()) { drain() }
}
