package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
	"github.com/daybook/daybook/internal/journal"
	"github.com/daybook/daybook/internal/vfs"
)

// The exit statuses, which scripts rely on.
const (
	exitDone    = 0
	exitFailed  = 1 // it could not be done
	exitUsage   = 2 // bad usage or bad input
	exitDamaged = 3 // damage or divergence was found
)

// A statusError is an error that has been given its exit status.
type statusError struct {
	error
	status int
}

func (e *statusError) Unwrap() error { return e.error }

// Usagef is [fmt.Errorf] for bad usage or bad input.
func Usagef(format string, args ...any) error {
	return &statusError{fmt.Errorf(format, args...), exitUsage}
}

// foundProblems is the error of a command that has printed a list of damage.
func (a *App) foundProblems(problems []daybook.Problem) error {
	return &statusError{fmt.Errorf("found %s in %s", Plural(len(problems), "problem"), a.Dir), exitDamaged}
}

// foundBadFiles is the error of a command that has done its work in spite of damaged
// snapshots or cursors. It is nil if there are none.
func (a *App) foundBadFiles(problems []daybook.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	return Advise(a.foundProblems(problems), "No history is lost. `"+a.name+" repair` says how to replace the damaged files.")
}

type advisedError struct {
	error
	advice string
}

func (e *advisedError) Unwrap() error { return e.error }

// Advise adds a sentence that is printed under err, to say how things stand or what
// to do next. It returns nil if err is nil.
func Advise(err error, advice string) error {
	if err == nil {
		return nil
	}
	if earlier, ok := errors.AsType[*advisedError](err); ok {
		advice = earlier.advice + "\n" + advice
	}
	return &advisedError{err, advice}
}

// exit reports how a command ended, and returns the exit status.
func (a *App) exit(err error) int {
	status, advice := a.judge(err)
	if status == exitDone {
		return status
	}
	lines := []string{a.name + ": " + describe(err)}
	if advised, ok := errors.AsType[*advisedError](err); ok {
		lines = append(lines, advised.advice)
	}
	if a.InBucket() && status == exitDamaged {
		advice = "" // repair needs a folder
	} else if status == exitDamaged || errors.Is(err, daybook.ErrNoJournal) {
		advice = cmp.Or(a.misplacedAdvice(), advice)
	}
	if advice != "" {
		lines = append(lines, advice)
	}
	a.stderr.println(strings.Join(lines, "\n"))
	return status
}

// judge gives an error's exit status, and the advice that holds for every error of
// its kind. The library cannot give that, since it knows of no command or flag.
func (a *App) judge(err error) (status int, advice string) {
	if errors.Is(err, daybook.ErrDigestMismatch) {
		return exitDamaged, "Keep this copy as it is. Daybook's docs/audit.md says what each mismatch means."
	}
	if _, ok := errors.AsType[*daybook.DamageError](err); ok {
		return exitDamaged, "`" + a.name + " verify` lists every damaged file, and `" + a.name + " repair` says what can be repaired."
	}
	if d, ok := errors.AsType[*daybook.DivergenceError](err); ok && d.Snapshot != "" {
		return exitDamaged, "The events agree, but this program does not reproduce the state that the snapshot holds. If it fixes a bug, read\n" +
			"\"A bug that has already shipped\" in Daybook's docs/embedding.md, and then run `" + a.name + " repair --apply --rebuild-snapshots`.\n" +
			"Otherwise run the version that wrote the snapshot."
	} else if ok {
		return exitDamaged, "The files are intact, but this program does not reproduce what they hold: run the version that wrote them."
	}
	if given, ok := errors.AsType[*statusError](err); ok {
		return given.status, ""
	}
	switch {
	case errors.Is(err, daybook.ErrEncryptionKey):
		return exitFailed, a.keyAdvice()
	case errors.Is(err, daybook.ErrEncryptedBackup):
		return exitFailed, "`" + a.name + " backup --dir BACKUP --to FOLDER --decrypt --age-identity FILE` makes a folder that a writer can open.\n" +
			"To mend the backup itself, run the backup that made it again."
	case errors.Is(err, daybook.ErrMember):
		return exitFailed, a.memberAdvice()
	case errors.Is(err, cluster.ErrRemoved):
		return exitFailed, "To bring this node back, run `" + a.name + " cluster add NAME HOST:PORT` against a member, and start it again.\n" +
			"To keep its folder as a separate journal, run `" + a.name + " cluster leave`."
	case errors.Is(err, cluster.ErrOtherCluster):
		return exitFailed, "Check --dir, --node and --peers: `" + a.name + " status` shows a folder's journal and node. A node that is started on an\n" +
			"empty folder fills it from its peers."
	case errors.Is(err, daybook.ErrBehindBucket):
		return exitFailed, "If this folder is an old copy or was rolled back, continue the bucket's journal on an empty folder with --remote URL --resume.\n" +
			"To keep this folder as a separate journal, detach it with --remote none, or give --remote a new prefix."
	case errors.Is(err, daybook.ErrReplaced):
		return exitFailed, "The journal goes on under the other writer, so do not restart this one on its folder. Inputs that had not reached the bucket are\n" +
			"only here: `" + a.name + " status` counts them, and `" + a.name + " cat input` prints them. --remote none makes this folder a separate journal."
	case errors.Is(err, daybook.ErrBucketHasJournal):
		return exitFailed, "If the journal's volume is not mounted, mount it. If it is lost, add --resume to continue from the bucket.\n" +
			"To create another journal beside that one, add --new."
	case errors.Is(err, daybook.ErrBucket) && errors.Is(err, fs.ErrPermission):
		return exitFailed, "Give AWS keys, or --s3-instance-role, that may get and list, and for a writer also put, under the bucket's prefix."
	case errors.Is(err, daybook.ErrBucket):
		return exitFailed, "Check the bucket and its server."
	case err == nil, errors.Is(err, syscall.EPIPE): // whoever closed the pipe has read enough
		return exitDone, ""
	case errors.Is(err, daybook.ErrStopped) && errors.Is(err, daybook.ErrTooLarge): // the machine's fault, not the user's
		return exitFailed, ""
	case errors.Is(err, daybook.ErrPruned):
		return exitUsage, "Older history is only in backups from before the prune."
	case errors.Is(err, daybook.ErrNoCursor):
		return exitUsage, "`" + a.name + " status` lists the cursors."
	case errors.Is(err, daybook.ErrCursorName), errors.Is(err, daybook.ErrPastEnd),
		errors.Is(err, daybook.ErrInvalid), errors.Is(err, daybook.ErrTooLarge):
		return exitUsage, ""
	case errors.Is(err, daybook.ErrNoJournal):
		return exitFailed, a.noJournalAdvice()
	case errors.Is(err, syscall.ENOTDIR):
		return exitFailed, "Name the journal's folder with --dir."
	case errors.Is(err, daybook.ErrWrongMachine):
		return exitFailed, "This command runs the machine. Use the program that made the journal, which gets every operator's command from package cli, or name another journal with --dir."
	case errors.Is(err, daybook.ErrLowDisk):
		return exitFailed, "Free some space, release a cursor that holds the event log, or lower --keep-snapshots or --min-free."
	case errors.Is(err, syscall.ENOSPC):
		return exitFailed, "Free some space and try again."
	}
	return exitFailed, ""
}

// nodeName returns "" unless the folder is known to be a node's.
func (a *App) nodeName() string {
	m, _ := journal.Site{FS: vfs.OS, Dir: a.Dir}.Membership() // it only chooses the advice
	return m.Node
}

func (a *App) memberAdvice() string {
	node := cmp.Or(a.nodeName(), "NAME")
	return fmt.Sprintf("Start it with `%[1]s serve --node %[2]s --peers ...`, and send inputs to a running node over HTTP. Change a cursor with\n"+
		"`%[1]s cursor set|drop --url URL`. If the cluster is gone for good, `%[1]s cluster leave` makes this an ordinary journal.", a.name, node)
}

// describe is an error's message. Only a signal cancels a command.
func describe(err error) string {
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	return strings.TrimSpace(err.Error())
}
