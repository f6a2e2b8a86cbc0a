package main

import (
	"testing"
)

func TestDigestAsksAnyNodeOfARunningCluster(t *testing.T) {
	c := newTrio(t).start(trioNames...)
	c.nodes["a"].settled(3)
	want, _ := c.nodes["a"].call(0, "digest")
	wantText(t, want, "\ninputs 0\ndigest ")
	got, _ := c.nodes["b"].call(0, "digest")
	wantText(t, got, want)
}
