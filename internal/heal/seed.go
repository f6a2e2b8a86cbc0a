// Package heal fills and repairs the folder of a cluster's node from the folders of its peers.
//
// [Seed] makes a folder fit to open, from a peer's newest snapshot and the segments after it. A
// [Healer] then runs beside the writer. It fetches the older segments, and replaces damaged ones.
//
// A peer is a [journal.Folder] like any other, beside its own running writer. Nothing that is
// read from one gets a name in the folder before its copy has been verified.
package heal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/pruned"
	"github.com/daybook/daybook/internal/remote"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/snapshot"
	"github.com/daybook/daybook/internal/vfs"
)

const (
	// seeding is what [journal.RestoringFile] holds while a folder is being seeded.
	seeding = "This folder is being filled from another node of its cluster. Start the node again to finish that.\n"
	// seedAttempts allows for files that the peer moves or drops between a listing and a read.
	seedAttempts = 3
)

// Seed makes a locked folder a journal that opens at or after the newest sound snapshot of a peer.
// Older segments that the folder lacks are left to a [Healer].
//
// The folder may be empty, or hold any state of the same journal. Its sealed segments stay if they
// fit the peer's history. A file that is damaged, or is not proven to be on the peer, is set aside.
// Its cursors are removed. A folder of another journal gives [ErrOtherHistory], and is not changed.
//
// After any other failure, and after a crash, the folder is no journal until Seed has succeeded.
func Seed(ctx context.Context, site journal.Site, from *journal.Folder, logger *slog.Logger) error {
	s := &seeder{from: from, to: journal.At(site, from.ID), logger: logger}
	if err := s.run(ctx); err != nil {
		return fmt.Errorf("fill %s from %s: %w", site.Dir, from.Dir, err)
	}
	return nil
}

// Unfinished reports whether a [Seed] of the folder has begun, and has not succeeded.
func Unfinished(site journal.Site) (bool, error) {
	marker, err := site.FS.Open(filepath.Join(site.Dir, journal.RestoringFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer marker.Close()
	text := make([]byte, len(seeding))
	if size, err := marker.Size(); err != nil || size != int64(len(text)) {
		return false, err
	}
	_, err = marker.ReadAt(text, 0)
	return string(text) == seeding, err
}

type seeder struct {
	from, to *journal.Folder
	logger   *slog.Logger
}

func (s *seeder) path(name string) string { return filepath.Join(s.to.Dir, name) }

func (s *seeder) run(ctx context.Context) error {
	if err := s.checkSameJournal(); err != nil {
		return err
	}
	marker := s.path(journal.RestoringFile)
	if err := vfs.Publish(s.to.FS, vfs.Draft{Path: marker, Write: vfs.Bytes([]byte(seeding))}); err != nil {
		return err
	}
	err := s.fill(ctx)
	for tried := 1; tried < seedAttempts && mayHaveMoved(err); tried++ {
		err = s.fill(ctx)
	}
	if err != nil {
		return err
	}
	// A run that was killed may have left names that are not yet durable.
	for _, dir := range []string{s.to.Inputs.Folder.ArchivePath(), s.path(remote.Dir), s.to.Dir} {
		if err := s.to.FS.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := s.to.FS.Remove(marker); err != nil {
		return err
	}
	return s.to.FS.SyncDir(s.to.Dir)
}

// mayHaveMoved reports whether an error could come from a file that the peer has just moved.
func mayHaveMoved(err error) bool {
	return segment.IsDamage(err) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, remote.ErrBucket) || errors.Is(err, pruned.Err)
}

// checkSameJournal lets the files vote, as [journal.Find] does in a folder that is not hidden.
func (s *seeder) checkSameJournal() error {
	inputs, _, errInputs := s.to.Inputs.Folder.Claims()
	events, _, errEvents := s.to.Events.Folder.Claims()
	snapshots, errSnapshots := s.to.Snapshots.Claims()
	if err := errors.Join(errInputs, errEvents, errSnapshots); err != nil {
		return err
	}
	if claims := slices.Concat(inputs, snapshots, events); len(claims) > 0 && history.Majority(claims) != s.from.ID {
		return otherJournal(journal.At(s.to.Site, history.Majority(claims)), s.from)
	}
	return nil
}

// fill reads the peer's parts in the reverse of the order in which its writer writes them, so that
// each reaches at least as far as those that were read before it.
func (s *seeder) fill(ctx context.Context) error {
	if err := s.copyStart(ctx); err != nil {
		return err
	}
	at, err := s.fetchSnapshot(ctx)
	if err != nil {
		return err
	}
	events, inputs := s.logSeeder(s.from.Events, s.to.Events), s.logSeeder(s.from.Inputs, s.to.Inputs)
	if err := events.run(ctx, at.Event); err != nil {
		return err
	}
	if err := inputs.run(ctx, at.Input); err != nil {
		return err
	}
	if err := s.copyLineage(ctx); err != nil {
		return err
	}
	recipients, err := s.from.Recipients()
	if err != nil {
		return err
	}
	if err := s.to.LearnRecipients(recipients); err != nil {
		return err
	}
	if err := s.copyBucketFiles(inputs, events); err != nil {
		return err
	}
	if err := s.settleSnapshots(ctx, at); err != nil {
		return err
	}
	if err := errors.Join(s.to.Cursors.RemoveTemps(), s.to.Cursors.Mirror(nil), s.to.CancelFork()); err != nil {
		return err
	}
	if inputs.leftGap || events.leftGap {
		if err := vfs.Publish(s.to.FS, vfs.Draft{Path: s.path(history.FetchingFile), Write: vfs.Bytes(nil)}); err != nil {
			return err
		}
	}
	return s.check(ctx)
}

// check finds what recovery would refuse, such as a log that lost its end on the peer.
func (s *seeder) check(ctx context.Context) error {
	h := s.to.History().Offline()
	for _, l := range h.Logs() {
		if _, err := l.LastSeq(ctx); err != nil {
			return err
		}
	}
	_, err := h.Info(ctx)
	return err
}

// fetchSnapshot copies the peer's newest sound snapshot. Without one it returns the zero Point.
func (s *seeder) fetchSnapshot(ctx context.Context) (snapshot.Point, error) {
	damaged := map[uint64]bool{}
	for vanished := 0; ; {
		list, err := s.from.Snapshots.List()
		list = slices.DeleteFunc(list, func(input uint64) bool { return damaged[input] })
		if err != nil || len(list) == 0 {
			return snapshot.Point{}, err
		}
		newest := list[len(list)-1]
		f, err := s.from.Snapshots.Open(newest)
		if err == nil {
			err = s.to.Snapshots.Fetch(ctx, f)
			f.Close()
		}
		switch {
		case err == nil:
			return f.Point, nil
		case segment.IsDamage(err):
			damaged[newest] = true
		case errors.Is(err, fs.ErrNotExist) && vanished < seedAttempts:
			vanished++ // a newer one has taken its place
		default:
			return snapshot.Point{}, err
		}
	}
}

// settleSnapshots leaves only snapshots from which the logs lead on without a gap. It takes the
// newest first, since one that is ahead of the logs makes them look damaged.
func (s *seeder) settleSnapshots(ctx context.Context, fetched snapshot.Point) error {
	list, err := s.to.Snapshots.List()
	if err != nil {
		return err
	}
	for _, input := range slices.Backward(list) {
		older := input < fetched.Input
		judge := s.to
		if older {
			judge = s.from
		}
		f, err := s.to.Snapshots.OpenSound(ctx, input)
		if err == nil {
			err = judge.History().Offline().CheckSnapshotMatchesLogs(ctx, f)
			f.Close()
		}
		switch {
		case err == nil && older:
			err = s.to.FS.Remove(s.path(snapshot.Name(input)))
		case mayHaveMoved(err) && (input != fetched.Input || fetched == snapshot.Point{}):
			err = s.setAside(snapshot.Name(input), err.Error())
		}
		if err != nil {
			return err
		}
	}
	return s.to.Snapshots.RemoveTemps() // which also syncs the removals
}

func (s *seeder) copyLineage(ctx context.Context) error {
	forks, err := s.from.History().Forks(ctx)
	if err != nil {
		return err
	}
	have, err := s.to.History().ReadForks()
	switch {
	case err == nil && slices.Equal(have, forks):
		return nil
	case err != nil && !segment.IsDamage(err):
		return err
	case err != nil || len(have.Since(forks)) > 0:
		if err := s.setAside(journal.LineageFile, "it is damaged, or lists a fork that the peer has not been through"); err != nil {
			return err
		}
	}
	if len(forks) == 0 {
		return nil
	}
	return s.to.WriteForks(forks)
}

// setAside gives a file, if it exists, a name that readers ignore.
func (s *seeder) setAside(name, reason string) error {
	aside, err := vfs.SetAside(s.to.FS, s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		s.logger.Warn("set aside a file while filling the folder from a peer", "file", name, "reason", reason, "kept_in", aside)
	}
	return err
}
