package compare

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	svgColumns = 120

	svgWidth   = 880
	svgMargin  = 20
	plotRight  = svgWidth - svgMargin
	plotHeight = 60
	digitWidth = 7 // of the scale's font, or a little more

	offeredColor   = "#c9ced6"
	forwardedColor = "#1f6feb"
	busiestColor   = "#f2b600"
	faintColor     = "#59636e"
	limitColor     = "#c21f2c"
)

// SVG draws the table and the charts. The trace is named in the title.
func (r *Result) SVG(trace string) []byte {
	main, overview := r.charts(svgColumns)
	top := r.sharedTop(&main)
	p := picture{Result: r, left: svgMargin + digitWidth*r.widestAmount() + 6, y: 28}
	title := escaped(fmt.Sprintf("%s at %v", trace, r.limit))
	p.add(`<text x="%d" y="%d" font-size="17" font-weight="bold">%s</text>`, svgMargin, p.y, title)
	p.legend()
	if overview != nil {
		p.overview(overview)
		p.heading(main.heading(`Busiest stretch <tspan fill="` + busiestColor + `">▼</tspan>`))
		p.note(plotRight, p.y, "end", "The figures are for the whole trace.")
	}
	for i, o := range r.outcomes {
		p.figures(o)
		p.plot(&main, top, main.forwarded[i])
	}
	p.timeScale(&main, top)
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>%s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, svgWidth, p.y+14, title, p.body.Bytes())
}

// A picture is drawn from the top down.
type picture struct {
	*Result
	left int // where plots begin
	y    int // the bottom of what has been drawn
	body bytes.Buffer
}

func (p *picture) add(format string, args ...any) { fmt.Fprintf(&p.body, format+"\n", args...) }

func (p *picture) note(x float64, y int, anchor, text string) {
	p.add(`<text x="%.1f" y="%d" text-anchor="%s" font-size="12" fill="%s">%s</text>`, x, y, anchor, faintColor, text)
}

// x places a time that counts from the start of the chart.
func (p *picture) x(c *chart, at time.Duration) float64 {
	return float64(p.left) + float64(plotRight-p.left)*min(max(float64(at)/float64(c.length()), 0), 1)
}

func (p *picture) legend() {
	p.y += 24
	for i, entry := range []struct {
		name, color string
		height      int
	}{{"offered", offeredColor, 12}, {"forwarded", forwardedColor, 12}, {p.limitName(), limitColor, 2}} {
		x := svgMargin + 105*i
		p.add(`<rect x="%d" y="%d" width="12" height="%d" fill="%s"/><text x="%d" y="%d">%s</text>`, x, p.y-5-entry.height/2, entry.height, entry.color, x+17, p.y, entry.name)
	}
	p.note(plotRight, p.y, "end", p.heightNote())
	p.y += 4
}

func (p *picture) heading(text string) {
	p.y += 28
	p.add(`<text x="%d" y="%d" font-size="14" font-weight="bold">%s</text>`, svgMargin, p.y, text)
}

func (p *picture) overview(c *chart) {
	p.heading(c.heading("Whole trace"))
	top := p.top(c.offered)
	middle := p.x(c, p.busiest.from+p.busiest.length()/2-c.from)
	p.y += 6
	p.add(`<path d="M%.1f %dl-5 -8h10z" fill="%s"/>`, middle, p.y+9, busiestColor)
	p.y += 2
	p.plot(c, top, series{})
	p.timeScale(c, top)
}

// figures is one algorithm's row of the table.
func (p *picture) figures(o outcome) {
	p.y += 26
	style := ""
	if o.forwarded.most > p.limit.Count && !p.keyed {
		style = ` fill="` + limitColor + `"`
	}
	delay := "no delay"
	if o.worstDelay > 0 {
		delay = fmt.Sprintf("median delay %s, worst %s", duration(o.medianDelay), duration(threeDigits(o.worstDelay)))
	}
	p.add(`<text x="%d" y="%d" font-weight="bold">%v</text>`, p.left, p.y, o.algorithm)
	p.add(`<text x="%d" y="%d"%s>at most %s in %s</text>`, p.left+125, p.y, style, p.amount(o.forwarded.most), duration(p.limit.Period))
	p.note(plotRight, p.y, "end", fmt.Sprintf("%s forwarded, %s dropped, %s", humanize.Comma(o.stats.Forwarded.Units), humanize.Comma(o.stats.Dropped.Units), delay))
}

// plot draws forwarded, which may be empty, in front of what was offered.
func (p *picture) plot(c *chart, top int64, forwarded series) {
	p.y += 8 + plotHeight
	height := func(level int64) float64 { return plotHeight * min(float64(level)/float64(top), 1) }
	p.area(c, c.offered, height, offeredColor)
	p.area(c, forwarded, height, forwardedColor)
	for _, at := range c.boundaries(p.limit.Period) {
		p.add(`<path d="M%.1f %dv-%d" stroke="%s" stroke-dasharray="3 2"/>`, p.x(c, at), p.y+4, plotHeight+4, faintColor)
	}
	limit := float64(p.y) - height(p.limit.Count)
	p.add(`<path d="M%d %.1fH%d" stroke="%s" stroke-width="1.5"/>`, p.left, limit, plotRight, limitColor)
	p.add(`<path d="M%d %dV%d.5H%d" fill="none" stroke="%s"/>`, p.left, p.y-plotHeight, p.y, plotRight, faintColor)
	p.add(`<text x="%d" y="%.1f" text-anchor="end" font-size="12" fill="%s">%s</text>`, p.left-6, limit+4, limitColor, p.amount(p.limit.Count))
	p.note(float64(p.left-6), p.y-plotHeight+4, "end", p.amount(top))
	if height(p.limit.Count) > 12 { // or the two labels overlap
		p.note(float64(p.left-6), p.y+4, "end", "0")
	}
}

func (p *picture) area(c *chart, s series, height func(level int64) float64, color string) {
	if s.levels == nil {
		return
	}
	var path strings.Builder
	for column, level := range s.levels {
		if column+1 < len(s.levels) && s.levels[column+1] == level {
			continue
		}
		y := float64(p.y)
		if level > 0 {
			y -= max(height(level), 1) // any level at all shows
		}
		fmt.Fprintf(&path, "V%.1fH%.1f", y, p.x(c, time.Duration(column+1)*c.step))
	}
	p.add(`<path d="M%d %d%sV%[2]dz" fill="%[4]s"/>`, p.left, p.y, path.String(), color)
}

func (p *picture) timeScale(c *chart, top int64) {
	p.y += 18
	p.note(float64(p.left), p.y, "start", "0")
	boundaries := c.boundaries(p.limit.Period)
	for _, at := range boundaries {
		if c.from%p.limit.Period == 0 {
			p.note(p.x(c, at), p.y, "middle", duration(at))
		}
	}
	p.note(plotRight, p.y, "end", duration(c.length()))
	note := p.columnNote(c, top) + "."
	if len(boundaries) > 0 {
		note += " Dashes mark where a window begins."
	}
	if c.strays {
		note += " " + strayNote
	}
	p.y += 18
	p.note(svgWidth/2, p.y, "middle", note)
}

func escaped(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // a Builder never fails
	return out.String()
}
