package serve

import (
	"bytes"
	"context"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/command"
)

// maxSetupBytes is the usual limit on a record.
const maxSetupBytes = 16 << 20

// A setupFlag is the [Extension] of a program that has none. It gives a new journal its setup.
type setupFlag struct {
	app   *command.App
	write *command.WriteFlags
	file  string
	setup []byte
}

func addSetupFlag(app *command.App, flags *pflag.FlagSet, write *command.WriteFlags, usual []byte) *setupFlag {
	s := &setupFlag{app: app, write: write, setup: usual}
	flags.Var(command.File(&s.file), "setup", "give a new journal this file's bytes as its setup, and refuse a journal that has another")
	command.MarkSettings(flags, "setup")
	return s
}

func (s *setupFlag) Check() (err error) {
	if s.file == "" {
		return nil
	}
	if s.setup, err = command.ReadFile(s.file, maxSetupBytes); err != nil {
		return command.Usagef("cannot read --setup: %w", err)
	}
	return nil
}

// BeforeOpen spares a run that, with --resume, would take the journal over from its writer only to be refused.
func (s *setupFlag) BeforeOpen(ctx context.Context, opts *daybook.Options) error {
	opts.Setup = s.setup
	if s.file == "" {
		return nil
	}
	reader, err := s.write.ExistingJournal(ctx, s.app)
	if reader == nil {
		return err
	}
	// Open explains a journal that cannot be read, or is another machine's.
	if info, err := reader.Info(ctx); err == nil && info.Machine == s.app.Definition.Name {
		return s.checkAgrees(info)
	}
	return nil
}

func (s *setupFlag) AfterOpen(ctx context.Context, journal *daybook.Journal) error {
	info, err := journal.Reader().Info(ctx)
	if err != nil {
		return err
	}
	return s.checkAgrees(info)
}

func (s *setupFlag) checkAgrees(info daybook.Info) error {
	if s.file == "" || bytes.Equal(info.Setup, s.setup) {
		return nil
	}
	return command.Advise(command.Usagef("the journal in %s has another setup than the one in %s", s.app.Dir, s.file),
		"A journal's setup never changes: leave --setup out, or use a new journal.")
}

func (*setupFlag) Run(context.Context, *daybook.Journal) {}

func (*setupFlag) AfterClose(context.Context, *daybook.Journal) error { return nil }
