package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/daybooktest"
)

// One of the trials writes each snapshot only after later inputs.
func TestDeterministic(t *testing.T) {
	var inputs []daybook.Input
	for i := range 300 {
		inputs = append(inputs, daybook.Input{Data: fmt.Appendf(nil, "a \"word\"\n\xff%d", i*i%211)})
	}
	daybooktest.Check(t, definition, inputs, daybooktest.Options{})
}

func TestCountsOutlastARestart(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []string{"to 1\nbe 1\nto 2\n", "to 3\nbe 2\nto 4\n"} {
		var out strings.Builder
		if err := run(t.Context(), dir, []string{"to", "be", "to"}, &out); err != nil || out.String() != want {
			t.Fatalf("got %v and %q, want %q", err, &out, want)
		}
	}
}
