package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/command"
)

// A report is the targets of a run, and the tables that they come from.
type report struct {
	targets []target
	tables  []*table
}

// A target is a ratio and the bound that it should keep.
type target struct {
	what         string
	ratio, bound float64
	atMost       bool
}

func (r *report) atLeast(what string, ratio, bound float64) {
	r.targets = append(r.targets, target{what, ratio, bound, false})
}

func (r *report) atMost(what string, ratio, bound float64) {
	r.targets = append(r.targets, target{what, ratio, bound, true})
}

// margin is above 1 if the target is met, whichever way it points.
func (t target) margin() float64 {
	if t.atMost {
		return t.bound / t.ratio
	}
	return t.ratio / t.bound
}

func (t target) goal() string {
	if t.atMost {
		return fmt.Sprintf("≤ %gx", t.bound)
	}
	return fmt.Sprintf("≥ %gx", t.bound)
}

type table struct {
	title string
	rows  [][]string
}

func (r *report) table(title string, head ...string) *table {
	t := &table{title: title, rows: [][]string{head}}
	r.tables = append(r.tables, t)
	return t
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *table) markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "### %s\n\n", t.title)
	for i, row := range t.rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "| --- |%s\n", strings.Repeat(" ---: |", len(row)-1))
		}
	}
	return text.String() + "\n"
}

func (r *report) markdown(took time.Duration) string {
	summary := table{title: "Targets", rows: [][]string{{"comparison", "measured", "target", ""}}}
	for _, t := range r.targets {
		verdict := "met"
		if t.margin() < 1 {
			verdict = "**missed**"
		}
		summary.add(t.what, times(t.ratio), t.goal(), verdict)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s, %d cores, %s/%s, %s. The run took %s.\n\n%s",
		processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), took.Round(time.Second), summary.markdown())
	for _, t := range r.tables {
		text.WriteString(t.markdown())
	}
	return text.String()
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		return string(m[1])
	}
	return "An unknown processor"
}

// replaceResults rewrites the part of a page that lies between its two markers.
func replaceResults(path, results string) {
	const begin, end = "<!-- results: written by make bench-docs -->\n", "<!-- end of results -->\n"
	before, rest, hasBegin := strings.Cut(string(must(os.ReadFile(path))), begin)
	_, after, hasEnd := strings.Cut(rest, end)
	same("whether "+path+" has its markers", hasBegin && hasEnd, true)
	check(os.WriteFile(path, []byte(before+begin+results+end+after), 0o644))
}

func times(r float64) string {
	if r >= 100 {
		return fmt.Sprintf("%.0fx", r)
	}
	return fmt.Sprintf("%.2fx", r)
}

func millis(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	}
	return command.Count(d.Milliseconds()) + " ms"
}

func perSecond(n int, d time.Duration) string { return command.Count(int(float64(n) / d.Seconds())) }
