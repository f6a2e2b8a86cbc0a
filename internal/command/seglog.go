package command

import (
	"fmt"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/internal/wal"
)

// noJournalAdvice says what to do about a --dir that holds no journal. A folder of
// package seglog looks much like one, so it is told apart.
func (a *App) noJournalAdvice() string {
	if segments, _ := a.filesOf("records").List(); len(segments) > 0 {
		return fmt.Sprintf("%s is a write-ahead log of package seglog: one log of records, with no machine, events or snapshots.\n"+
			"These commands are for journals. Use the methods of seglog.Log: Segments, Records, Verify and Archive.", a.Dir)
	}
	return "Name the journal's folder with --dir."
}

// filesOf returns the files of one log in --dir, for a look at their names.
func (a *App) filesOf(log string) history.Folder {
	return history.Folder{Files: wal.Files{FS: vfs.OS, Dir: a.Dir, Identity: segment.Identity{Name: log}}}
}
