package command

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook"
)

func TestAMachineThatStopsItsJournalIsNoBadUsage(t *testing.T) {
	for err, want := range map[error]int{
		daybook.ErrTooLarge: exitUsage,
		fmt.Errorf("%w: a timer's input is %w", daybook.ErrStopped, daybook.ErrTooLarge): exitFailed,
	} {
		if got, _ := new(App).judge(err); got != want {
			t.Errorf("%v: the status is %d, want %d", err, got, want)
		}
	}
}
