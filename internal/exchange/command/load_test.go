package command

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

func TestLoadSaysWhyItWasSlow(t *testing.T) {
	for seconds, says := range map[float64]bool{0: false, 0.2: false, 12.5: true} {
		var text strings.Builder
		loadResult{SlowedSeconds: seconds}.WriteText(&text)
		must.Equal(t, text.String(), strings.Contains(text.String(), "Waited 12.5 s of that for the archiver"), says)
		must.Equal(t, text.String(), strings.Contains(text.String(), "--max-backlog"), says)
	}
}
