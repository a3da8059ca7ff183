package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// A bar is how many times better than Kafka's a figure is, so a loss is less than 1.
type bar struct {
	name             string
	lead, must, goal float64
	tied             bool
}

func (f *findings) bars() (bars []bar) {
	for _, r := range f.rows {
		if t, aimed := targets[r.measure]; aimed && r.compared() {
			bars = append(bars, bar{strings.ReplaceAll(r.name, "`", ""), t.lead(r.ratio()), t.lead(t.must), t.lead(t.goal), r.tied()})
		}
	}
	return bars
}

// chart draws the bars as SVG, on a scale of powers of two.
func chart(peer string, bars []bar) string {
	const (
		width, labels, top, pitch = 960, 420, 64, 22
		doubling                  = 64.0
		least, most               = 0.5, 64.0
		win, loss, tie            = "#2a7f62", "#c2452d", "#8a8f98"
	)
	x := func(lead float64) float64 { return labels + doubling*math.Log2(min(max(lead, least), most)/least) }
	bottom := top + pitch*len(bars)

	var svg strings.Builder
	put := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	put(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`, width, bottom+30)
	put(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	put(`<text x="12" y="24" font-size="15" font-weight="bold">How many times better Troupe is than %s</text>`, html.EscapeString(peer))
	put(`<text x="12" y="44">Green is a win, red a loss, and grey a tie within the spread. A line marks what must be reached, and a ring the goal.</text>`)
	for lead := least; lead <= most; lead *= 2 {
		put(`<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%[5]g×</text>`, x(lead), top, bottom, bottom+16, lead)
	}
	for i, b := range bars {
		y, colour := top+i*pitch+pitch/2, win
		if b.tied {
			colour = tie
		} else if b.lead < 1 {
			colour = loss
		}
		put(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labels-10, y+4, html.EscapeString(b.name))
		put(`<path d="M%.0f %dH%.1f" stroke="%s" stroke-width="14"/>`, x(1), y, x(b.lead), colour)
		put(`<path d="M%.1f %dv18" stroke="#222"/><circle cx="%.1f" cy="%d" r="3" fill="#fff" stroke="#222"/>`, x(b.must), y-9, x(b.goal), y)
		put(`<text x="%.1f" y="%d">%.1f×</text>`, x(max(b.lead, b.goal))+8, y+4, b.lead)
	}
	put(`</svg>`)
	return svg.String()
}
