package compare

import (
	"bytes"
	"fmt"
	"html"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
)

const (
	svgColumns = 120

	svgWidth   = 880
	svgMargin  = 20
	plotRight  = svgWidth - svgMargin
	plotHeight = 60
	lineHeight = 18
	digitWidth = 8 // of the scale's font, or a little more

	offeredColor   = "#c9ced6"
	forwardedColor = "#1f6feb"
	faintColor     = "#59636e"
	limitColor     = "#c21f2c"

	bold, alignRight = `font-weight="bold"`, `text-anchor="end"`
)

// SVG draws the tables and the charts. The trace is named in the title.
func (c *Comparison) SVG(trace string) []byte {
	p := picture{left: float64(svgMargin + digitWidth*c.widestAmount() + 6), y: 10}
	title := fmt.Sprintf("%s at %v", report.Printable(trace), c.limit)
	p.line(svgMargin, bold+` font-size="17"`, title)
	p.y += 8
	for line := range strings.Lines(c.tables()) {
		p.line(svgMargin, `font-family="monospace" xml:space="preserve"`, strings.TrimSuffix(line, "\n"))
	}
	p.y += 8
	p.line(svgMargin, "", "Blue is forwarded, grey is offered, and red is the limit. Dashes mark where a window begins.")
	p.line(svgMargin, "", c.heightNote())
	for _, ch := range c.layout(svgColumns) {
		if ch.heading != "" {
			p.y += 8
			p.line(svgMargin, bold, ch.heading)
		}
		for _, forwarded := range ch.plots {
			p.plot(c, &ch, forwarded)
		}
		p.line(p.left, "", "0")
		p.text(plotRight, p.y, alignRight, duration(ch.length()))
		if ch.pointer >= 0 {
			p.text(p.x(&ch, ch.pointer), p.y-6, "", "▲")
		}
		p.line(p.left, "", ch.note)
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%.0f" viewBox="0 0 %[1]d %.0[2]f" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>%s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, svgWidth, p.y+14, html.EscapeString(title), p.body.Bytes())
}

// A picture is drawn from the top down.
type picture struct {
	left float64 // where plots begin
	y    float64 // the bottom of what has been drawn
	body bytes.Buffer
}

func (p *picture) add(format string, args ...any) { fmt.Fprintf(&p.body, format+"\n", args...) }

func (p *picture) text(x, y float64, style, text string) {
	p.add(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, style, html.EscapeString(text))
}

func (p *picture) line(x float64, style, text string) {
	p.y += lineHeight
	p.text(x, p.y, style, text)
}

// x is where a column begins.
func (p *picture) x(ch *chart, column int) float64 {
	return p.left + (plotRight-p.left)*float64(column)/float64(ch.columns())
}

func (p *picture) plot(c *Comparison, ch *chart, forwarded plot) {
	p.y += 6
	p.line(p.left, bold, forwarded.name)
	p.y += 8 + plotHeight
	p.area(ch, ch.offered, offeredColor)
	p.area(ch, forwarded.series, forwardedColor)
	for _, column := range ch.edges {
		p.add(`<path d="M%.1f %.0fv-%d" stroke="%s" stroke-dasharray="3 2"/>`, p.x(ch, column), p.y+4, plotHeight+4, faintColor)
	}
	limit := p.levelY(ch, c.limit.Count)
	p.add(`<path d="M%.0f %.1fH%d" stroke="%s" stroke-width="1.5"/>`, p.left, limit, plotRight, limitColor)
	p.add(`<path d="M%.0f %.0fv%d.5H%d" fill="none" stroke="%s"/>`, p.left, p.y-plotHeight, plotHeight, plotRight, faintColor)
	p.text(p.left-6, limit+4, alignRight+` fill="`+limitColor+`"`, c.amount(c.limit.Count))
	p.text(p.left-6, p.y-plotHeight+4, alignRight, c.amount(ch.top))
}

func (p *picture) levelY(ch *chart, level int64) float64 {
	least := float64(min(level, 1)) // any level at all shows
	return p.y - max(plotHeight*min(float64(level)/float64(ch.top), 1), least)
}

func (p *picture) area(ch *chart, s series, color string) {
	var path strings.Builder
	for column, level := range s.levels {
		if column+1 == len(s.levels) || s.levels[column+1] != level {
			fmt.Fprintf(&path, "V%.1fH%.1f", p.levelY(ch, level), p.x(ch, column+1))
		}
	}
	p.add(`<path d="M%.0f %.0f%sV%.0fz" fill="%s"/>`, p.left, p.y, path.String(), p.y, color)
}
