package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func init() {
	suites["picture"] = suite{about: "redraws docs/stall.svg; runs only when it is named", run: drawStall, onRequest: true}
}

// The scene: a shell loop reads for two seconds, stalls for three, and reads on.
const (
	pictureRate    = 10 // lines a second
	pictureSeconds = 9
	stallFrom      = 2
	stallUntil     = 5
)

// A reception is what the reader got from one command.
type reception struct {
	command, color string
	arrivals       []arrival
}

func drawStall(b *bench) {
	if !b.has("pv") {
		return
	}
	theirs := b.receive(fmt.Sprintf("pv -q -l -L %d", pictureRate), "#e0672b")
	ours := b.receive(fmt.Sprintf("throttle --rate %d/s", pictureRate), "#2f81f7")
	b.add(row{
		work: fmt.Sprintf("%d/s to a shell loop that stalls, most in a second", pictureRate), unit: fewLines,
		ours: mostLines(ours.arrivals, time.Second), peer: "pv", theirs: mostLines(theirs.arrivals, time.Second),
	})
	goMod := strings.TrimSpace(output(exec.CommandContext(b.ctx, "go", "env", "GOMOD")))
	path := filepath.Join(filepath.Dir(goMod), "docs", "stall.svg")
	check(os.WriteFile(path, stallPicture(theirs, ours), 0o666))
	b.note("Drew %s.", path)
}

// receive runs a command in front of the reader, which prints the time since its first line.
func (b *bench) receive(command, color string) reception {
	// The stall follows the last line that is due before stallFrom.
	const interval = time.Second / pictureRate
	const lastRead = stallFrom*time.Second - interval*3/2
	return reception{command, color, b.printedTimes(fmt.Sprintf(`seq 1000 | %s | while read -r line; do
		now=${EPOCHREALTIME/./}; echo $((at = now - ${first:=$now}))e-6
		((at > %d)) && break
		((at >= %d && !stalled++)) && sleep $((%d - at))e-6
	done; true`, command, pictureSeconds*1_000_000, lastRead.Microseconds(), stallUntil*1_000_000))}
}

// bySecond cuts a little before each full second, so that jitter does not decide
// on which side the line that is due just then falls.
func (r *reception) bySecond() []int {
	counts := make([]int, pictureSeconds)
	for _, a := range r.arrivals {
		if second := int((a.at + 5*time.Millisecond) / time.Second); second < pictureSeconds {
			counts[second]++
		}
	}
	return counts
}

// stallPicture draws the receptions side by side. It has no background, and its
// colours are legible on both white and black.
func stallPicture(receptions ...reception) []byte {
	const (
		grey                  = "#7d8590"
		column, gap, margin   = 40, 70, 10
		panel                 = pictureSeconds * column
		top, plotHeight       = 84, 150
		base, height          = top + plotHeight, top + plotHeight + 44
		stallLeft, stallWidth = stallFrom * column, (stallUntil - stallFrom) * column
	)
	most := pictureRate
	for _, r := range receptions {
		most = max(most, slices.Max(r.bySecond()))
	}
	y := func(lines int) int { return base - lines*plotHeight/most }

	var svg bytes.Buffer
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	width := len(receptions)*(panel+gap) - gap + 2*margin
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" text-anchor="middle" fill="%s">`, width, height, grey)
	const title = "Lines that a reader receives each second, when it stalls and then reads on"
	add(`<title>%s</title><text x="%d" y="18" font-size="15">%[1]s</text>`, title, width/2)
	for i, r := range receptions {
		add(`<g transform="translate(%d)">`, margin+i*(panel+gap))
		add(`<text y="52" text-anchor="start" font-family="monospace" font-size="15" font-weight="bold" fill="%s">%s</text>`, r.color, r.command)
		add(`<rect x="%d" y="%d" width="%d" height="%d" opacity=".14"/>`, stallLeft, top, stallWidth, plotHeight)
		add(`<text x="%d" y="%d">reader stalls</text>`, stallLeft+stallWidth/2, top+22)
		for second, lines := range r.bySecond() {
			if lines > 0 {
				add(`<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`, second*column+4, y(lines), column-8, base-y(lines), r.color)
				add(`<text x="%d" y="%d" font-weight="bold" fill="%s">%d</text>`, second*column+column/2, y(max(lines, pictureRate))-6, r.color, lines)
			}
		}
		add(`<path d="M0 %d.5h%d" stroke="%s" stroke-dasharray="4 3"/>`, y(pictureRate), panel, grey)
		add(`<text x="%d" y="%d">the limit</text>`, stallLeft+stallWidth/2, y(pictureRate)-6)
		add(`<path d="M0 %d.5h%d" stroke="%s"/>`, base, panel, grey)
		for second := range pictureSeconds + 1 {
			add(`<text x="%d" y="%d">%d</text>`, second*column, base+17, second)
		}
		add(`<text x="%d" y="%d">seconds</text></g>`, panel/2, base+36)
	}
	add(`</svg>`)
	return svg.Bytes()
}
