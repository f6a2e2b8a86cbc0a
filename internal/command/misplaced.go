package command

import (
	"fmt"

	"github.com/daybook/daybook/internal/history"
	"github.com/daybook/daybook/internal/segment"
)

// misplacedAdvice points at the segments in --dir that seem lost and only lie in the wrong
// folder. It is empty if there are none.
func (a *App) misplacedAdvice() string {
	var files []history.Misplaced
	for _, log := range []string{"input", "events"} {
		found, _ := a.filesOf(log).OnlyMisplaced() // the error that is being reported matters more
		files = append(files, found...)
	}
	if len(files) == 0 {
		return ""
	}
	others := ""
	if len(files) > 1 {
		others = fmt.Sprintf(" The same goes for %s.", Plural(len(files)-1, "other file"))
	}
	return fmt.Sprintf("%s is a segment in the wrong folder, as gzip, gunzip or mv leaves one.%s\n"+
		"Plain segments belong in the journal's folder, and compressed ones in %s/. `%s repair --apply` puts them there.",
		files[0].File, others, segment.ArchiveDir, a.name)
}
