package command

import (
	"testing"

	"github.com/daybook/daybook"
)

func TestBarShowsEveryKindThatExists(t *testing.T) {
	for _, test := range []struct {
		archived, live int
		want           string
	}{
		{0, 0, "░░░░░░"},
		{0, 1, "░░░░░░"},
		{2, 1, "████░░"},
		{100_000, 3, "█████░"},
		{1, 100_000, "█░░░░░"},
		{5, 0, "██████"},
	} {
		log := daybook.LogStatus{Archived: daybook.Totals{Segments: test.archived}, Live: daybook.Totals{Segments: test.live}}
		if got := Bar(log, 6); got != test.want {
			t.Errorf("%d archived and %d live: got %s, want %s", test.archived, test.live, got, test.want)
		}
	}
}
