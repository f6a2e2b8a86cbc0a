package command

import (
	"runtime/debug"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

func TestCollectorIsTunedForAWhileUnlessTheUserHasTunedIt(t *testing.T) {
	const usual = 100
	defer debug.SetGCPercent(debug.SetGCPercent(usual))
	limit := debug.SetMemoryLimit(-1)
	t.Setenv("GOMEMLIMIT", "")
	for gogc, want := range map[string]int{"": 10, "100": usual} {
		t.Setenv("GOGC", gogc)
		undo := collectSooner(10)
		must.Equal(t, "the percentage meanwhile", debug.SetGCPercent(want), want)
		undo()
		must.Equal(t, "the percentage afterwards", debug.SetGCPercent(usual), usual)
		must.Equal(t, "the limit afterwards", debug.SetMemoryLimit(-1), limit)
	}
}
