package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chart draws each lock's median rate as a bar, and its range as a line.
func chart(contenders []contender, rates []series) string {
	const left, width, step, top = 270, 420, 28, 48
	most := 0.0
	for i, c := range contenders {
		if c.open != nil {
			most = max(most, slices.Max(rates[i]))
		}
	}
	var bars strings.Builder
	y := top
	for i, c := range contenders {
		if c.open == nil {
			continue
		}
		x := func(rate float64) float64 { return left + rate/most*width }
		colour := "#afb8c1"
		if c.name == redlock5.name {
			colour = "#0969da"
		}
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+14, html.EscapeString(c.String()))
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/>`, left, y, x(rates[i].median())-left, colour)
		fmt.Fprintf(&bars, `<path d="M%.0f %dH%.0f" stroke="#1f2328"/>`, x(slices.Min(rates[i])), y+9, x(slices.Max(rates[i])))
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%s</text>`+"\n", x(slices.Max(rates[i]))+8, y+14, figure(rates[i].median()))
		y += step
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="770" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="26" font-weight="bold">Acquire and release cycles a second, 256 goroutines (median and range)</text>
%s</svg>
`, y+8, &bars)
}
