package command

import (
	"strings"
	"testing"

	"github.com/daybook/daybook"
)

func TestBarShowsEveryKindThatExists(t *testing.T) {
	for _, test := range []struct {
		remote, archived, live int
		want                   string
	}{
		{0, 0, 0, "░░░░░░"},
		{0, 0, 1, "░░░░░░"},
		{0, 2, 1, "████░░"},
		{0, 100_000, 3, "█████░"},
		{0, 1, 100_000, "█░░░░░"},
		{0, 5, 0, "██████"},
		{2, 2, 2, "▒▒██░░"},
		{100_000, 1, 1, "▒▒▒▒█░"},
		{100_000, 0, 1, "▒▒▒▒▒░"},
		{1, 0, 100_000, "▒░░░░░"},
		{1, 1, 100_000, "▒█░░░░"},
	} {
		log := daybook.LogStatus{Remote: daybook.Totals{Segments: test.remote}, Archived: daybook.Totals{Segments: test.archived}, Live: daybook.Totals{Segments: test.live}}
		if got := Bar(log, 6); got != test.want {
			t.Errorf("%d remote, %d archived and %d live: got %s, want %s", test.remote, test.archived, test.live, got, test.want)
		}
	}
}

func TestStatusShowsSavedPanicsWithoutTheirControlCharacters(t *testing.T) {
	text := func(saved ...daybook.SavedPanic) string {
		var out strings.Builder
		statusResult{Status: daybook.Status{Panics: saved}}.WriteText(&out)
		return out.String()
	}
	if got := text(); strings.Contains(got, "panics") {
		t.Errorf("with none saved, the status is\n%s", got)
	}
	got := text(daybook.SavedPanic{File: "panics/b.input", Reason: "bad \x1b[2J"}, daybook.SavedPanic{File: "panics/a.input"})
	want := "panics     panics/b.input\n             bad \uFFFD[2J\n           panics/a.input\n             no reason is saved\n"
	if !strings.Contains(got, want) {
		t.Errorf("the status is\n%s\nand lacks\n%s", got, want)
	}
}
