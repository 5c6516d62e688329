package main

import (
	"fmt"
	"html"
	"strings"
	"time"

	"github.com/weblock/weblock/bench/internal/grid"
)

// The chart's measures, in pixels.
const (
	chartWidth = 865
	margin     = 20
	nameWidth  = 135
	panelWidth = 345
	barWidth   = 265 // of the longest bar; its label follows it
	rowHeight  = 19
)

// panel is a column of bars.
type panel struct {
	heading string
	value   func(row) float64
	label   func(float64) string
}

var panels = []panel{
	{"Locks a second (more is better)", func(r row) float64 { return r.rate }, grid.Count},
	{
		"Worst wait (less is better)", func(r row) float64 { return float64(r.worst) },
		func(v float64) string { return grid.Time(time.Duration(v)) },
	},
}

// canvas collects SVG from the top down.
type canvas struct {
	strings.Builder
	y int
}

// svg draws each scenario's rates and worst waits. Bars start at zero, and each
// group has its own scale.
func (r report) svg() string {
	c := &canvas{y: margin + 10}
	for i, p := range panels {
		c.text(panelX(i), `font-weight="bold"`, p.heading)
	}
	for _, t := range r.tables {
		c.scenario(t)
	}
	c.y += 2 * rowHeight
	c.text(margin, `fill="#57606a"`, r.conditions()+". Each group has its own scale.")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>Rate and worst wait of each lock in each scenario</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, chartWidth, c.y+margin, c.String())
}

func panelX(i int) int { return margin + nameWidth + i*panelWidth }

func (c *canvas) scenario(t table) {
	c.y += rowHeight + 12
	c.text(margin, `font-weight="bold" font-size="13"`, t.title)
	c.y += 3
	for _, r := range t.rows {
		c.y += rowHeight
		c.text(margin, "", r.name)
		for i, p := range panels {
			c.bar(panelX(i), p, r, t.rows)
		}
	}
}

func (c *canvas) bar(x int, p panel, r row, all []row) {
	longest := 1.0
	for _, other := range all {
		longest = max(longest, p.value(other))
	}
	colour := "#afb8c1"
	if r.kind == ours {
		colour = "#0969da"
	}
	width := max(1, int(barWidth*p.value(r)/longest))
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%d" height="14" fill="%s"/>`+"\n", x, c.y-11, width, colour)
	c.text(x+width+6, "", p.label(p.value(r)))
}

func (c *canvas) text(x int, attributes, text string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, c.y, attributes, html.EscapeString(text))
}
