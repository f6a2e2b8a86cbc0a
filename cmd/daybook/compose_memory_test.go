package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/daybook/daybook/internal/tests/must"
)

func TestComposeAllowsTheMemoryThatTheManualAsksFor(t *testing.T) {
	t.Parallel()
	find := func(file, pattern string) [][]string {
		text, err := os.ReadFile(filepath.Join("..", "..", file))
		must.Succeed(t, err)
		found := regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)
		if found == nil {
			t.Fatalf("%s has nothing like %s", file, pattern)
		}
		return found
	}
	needed := 0
	for _, pattern := range []string{`(\d+) MiB with a million open orders`, `(\d+) MiB more`} {
		for _, figure := range find("docs/operations.md", pattern) {
			needed += must.Get(strconv.Atoi(figure[1]))
		}
	}
	limit := must.Get(strconv.Atoi(find("deploy/compose.yaml", `(?s)\n  daybook:\n.*?mem_limit: (\d+)m\n`)[0][1]))
	// The service keeps a tenth of its container's limit for what is not Go's.
	if limit*9/10 < needed {
		t.Errorf("mem_limit is %d MiB, and nine tenths of that is below the %d MiB that docs/operations.md asks for", limit, needed)
	}
}
