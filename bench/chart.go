package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// chart draws each target as a bar from its bound: to the right if it is met, and to
// the left if it is missed. The scale is logarithmic, since the figures are ratios.
func (r *report) chart() string {
	const (
		width, top, row = 980, 44, 20
		axis, doubling  = 700, 70
	)
	height := top + row*len(r.targets) + 10
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`+"\n", width, height)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for step, label := range []string{"2x worse", "target", "2x better", "4x better"} {
		x := axis + (step-1)*doubling
		fmt.Fprintf(&svg, `<text x="%d" y="26" text-anchor="middle">%s</text><path d="M%d 32V%d" stroke="#ccc"/>`+"\n", x, label, x, height-8)
	}
	for i, t := range r.targets {
		y, length := top+i*row, doubling*min(max(math.Log2(t.margin()), -1.4), 2)
		colour, verdict := "#2a7ab0", ""
		if t.margin() < 1 {
			colour, verdict = "#d2601a", ", missed"
		}
		fmt.Fprintf(&svg, `<text x="8" y="%d">%s</text>`, y+10, html.EscapeString(strings.ReplaceAll(t.what, "`", "")))
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%d" width="%.1f" height="12" fill="%s"/>`, axis+min(length, 0), y, max(math.Abs(length), 1), colour)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s (%s%s)</text>`+"\n", axis+max(length, 0)+6, y+10, times(t.ratio), t.goal(), verdict)
	}
	return svg.String() + "</svg>\n"
}
