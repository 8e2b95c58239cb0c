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

	svgWidth    = 880
	svgMargin   = 20
	plotWidth   = svgWidth - 2*svgMargin
	headHeight  = 66
	labelHeight = 26
	plotHeight  = 48
	panelHeight = labelHeight + plotHeight + 10
	footHeight  = 40

	offeredColor   = "#c9ced6"
	forwardedColor = "#1f6feb"
	busiestColor   = "#fff1c2"
	faintColor     = "#59636e"
	overColor      = "#c21f2c"
)

// SVG draws the table and the chart. The trace is named in the title.
func (r *Result) SVG(trace string) []byte {
	p := picture{Result: r, chart: r.chart(svgColumns)}
	bottom := headHeight + len(r.outcomes)*panelHeight
	title := escaped(fmt.Sprintf("%s at %v", trace, r.limit))
	p.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">`, svgWidth, bottom+footHeight)
	p.add(`<title>%s</title>`, title)
	p.add(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	p.add(`<text x="%d" y="28" font-size="17" font-weight="bold">%s</text>`, svgMargin, title)
	p.legend(52)
	for i := range r.outcomes {
		p.panel(i, headHeight+i*panelHeight)
	}
	p.axis(bottom + 6)
	p.add(`</svg>`)
	return p.text.Bytes()
}

type picture struct {
	*Result
	chart chart
	text  bytes.Buffer
}

func (p *picture) add(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// x places a time that counts from the start of the chart.
func (p *picture) x(at time.Duration) float64 {
	return svgMargin + plotWidth*min(max(float64(at)/float64(p.chart.span()), 0), 1)
}

func (p *picture) legend(y int) {
	entries := [][2]string{{offeredColor, "offered"}, {forwardedColor, "forwarded"}}
	if p.chart.step < p.limit.Period { // or it is too thin to see
		entries = append(entries, [2]string{busiestColor, "busiest " + duration(p.limit.Period)})
	}
	for i, entry := range entries {
		x := svgMargin + 110*i
		p.add(`<rect x="%d" y="%d" width="12" height="12" fill="%s"/><text x="%d" y="%d">%s</text>`, x, y-11, entry[0], x+17, y, entry[1])
	}
	if len(p.chart.boundaries(p.limit.Period)) > 0 {
		const x = svgMargin + 360
		p.add(`<path d="M%d %dv14" stroke="%s" stroke-dasharray="3 2"/><text x="%d" y="%d">window boundary</text>`, x, y-12, faintColor, x+8, y)
	}
}

func (p *picture) panel(i, y int) {
	o, period := p.outcomes[i], p.limit.Period
	top, base := y+labelHeight, y+labelHeight+plotHeight
	most, style := o.forwarded.window.most, ""
	if most > p.limit.Count && !p.keyed {
		style = ` fill="` + overColor + `"`
	}
	delay := "no delay"
	if o.delays.worst > 0 {
		delay = fmt.Sprintf("median delay %s, worst %s", duration(o.delays.median()), duration(threeDigits(o.delays.worst)))
	}
	p.add(`<text x="%d" y="%d" font-weight="bold">%v</text>`, svgMargin, top-7, o.algorithm)
	p.add(`<text x="%d" y="%d" font-weight="bold"%s>%s in %s</text>`, svgMargin+130, top-7, style, p.amount(most), duration(period))
	p.add(`<text x="%d" y="%d" text-anchor="end" fill="%s">%s forwarded, %s dropped, %s</text>`,
		svgMargin+plotWidth, top-7, faintColor, humanize.Comma(o.Forwarded.Units), humanize.Comma(o.Dropped.Units), delay)
	if from := o.forwarded.window.busiest - p.chart.start; most > 0 {
		p.add(`<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`, p.x(from), top, p.x(from+period)-p.x(from), plotHeight, busiestColor)
	}
	p.bars(p.chart.offered, base, offeredColor)
	p.bars(p.chart.forwarded[i], base, forwardedColor)
	for _, at := range p.chart.boundaries(period) {
		p.add(`<path d="M%.1f %dV%d" stroke="%s" stroke-dasharray="3 2"/>`, p.x(at), top-2, base+5, faintColor)
	}
	p.add(`<path d="M%d %d.5h%d" stroke="%s"/>`, svgMargin, base, plotWidth, faintColor)
}

func (p *picture) bars(series []int64, base int, color string) {
	var path strings.Builder
	width := p.x(p.chart.step) - svgMargin
	for column, amount := range series {
		if amount > 0 {
			height := max(1, plotHeight*min(float64(amount)/float64(p.chart.top), 1))
			fmt.Fprintf(&path, "M%.1f %dv-%.1fh%.1fV%[2]dz", svgMargin+width*(float64(column)+0.1), base, height, 0.8*width)
		}
	}
	p.add(`<path d="%s" fill="%s"/>`, path.String(), color)
}

func (p *picture) axis(y int) {
	label := func(x float64, y int, anchor, text string) {
		p.add(`<text x="%.1f" y="%d" text-anchor="%s" fill="%s">%s</text>`, x, y, anchor, faintColor, text)
	}
	label(svgMargin, y, "start", "0")
	for _, at := range p.chart.boundaries(p.limit.Period) {
		if p.chart.start%p.limit.Period == 0 {
			label(p.x(at), y, "middle", duration(at))
		}
	}
	label(svgMargin+plotWidth, y, "end", duration(p.chart.span()))
	note := p.scale(p.chart)
	if p.chart.strays {
		note += "; a far-off time is left out"
	}
	label(svgWidth/2, y+22, "middle", note)
}

func escaped(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // a Builder never fails
	return out.String()
}
