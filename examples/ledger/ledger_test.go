package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/daybook/daybook"
)

func TestKeyPostsOnceAcrossRestarts(t *testing.T) {
	dir := t.TempDir()
	session := func(input, want string) {
		t.Helper()
		var out strings.Builder
		if err := run(t.Context(), dir, strings.NewReader(input), &out); err != nil || out.String() != want {
			t.Fatalf("got %v and\n%swant\n%s", err, &out, want)
		}
	}
	session(`{"key":"a","from":"bank","to":"savings","cents":500}
{"key":"b","from":"savings","to":"rent","cents":501}`,
		`1 {"type":"posted","key":"a","from":"bank","to":"savings","cents":500}
2 {"type":"refused","key":"b","from":"savings","to":"rent","cents":501}
map[bank:-500 savings:500]
`)
	session(`{"key":"a","from":"bank","to":"savings","cents":500}
{"key":"c","from":"savings","to":"rent","cents":200}`,
		`3 {"type":"repeated","key":"a","from":"bank","to":"savings","cents":500,"first":1}
4 {"type":"posted","key":"c","from":"savings","to":"rent","cents":200}
map[bank:-500 rent:200 savings:300]
`)

	err := run(t.Context(), dir, strings.NewReader(`{"key":"d","from":"bank","to":"rent","cents":-1}`), new(strings.Builder))
	if !errors.Is(err, daybook.ErrInvalid) {
		t.Fatalf("a negative transfer gave %v", err)
	}

	r, err := daybook.OpenReader(dir, daybook.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	report, err := r.Check(t.Context(), definition, daybook.CheckOptions{})
	if err != nil || report.Inputs != 4 || report.Events != 4 || report.Snapshots != 2 {
		t.Fatalf("the replay check gave %+v, %v", report, err)
	}
}
