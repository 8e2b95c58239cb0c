package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

func init() {
	register("picture", "what a reader that stalls receives; when named, it redraws docs/stall.svg", drawStall)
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
	times          []time.Duration // of each line, since the first
}

func drawStall(b *bench) error {
	if !b.has("pv") {
		return nil
	}
	theirs := reception{command: fmt.Sprintf("pv -q -l -L %d", pictureRate), color: "#e0672b"}
	ours := reception{command: fmt.Sprintf("throttle --rate %d/s", pictureRate), color: "#2f81f7"}
	if err := errors.Join(b.receive(&theirs), b.receive(&ours)); err != nil {
		return err
	}
	b.add(row{
		work: fmt.Sprintf("%d/s to a shell loop that stalls, most in a second", pictureRate), unit: lessIsBetter("lines"),
		ours: float64(ours.mostInASecond()), peer: "pv", theirs: float64(theirs.mostInASecond()), target: atMost(1.05*pictureRate + 2),
	})
	if !slices.Contains(flag.Args(), "picture") { // a run of every suite leaves the checkout alone
		return nil
	}
	module, err := exec.CommandContext(b.ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	path := filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "docs", "stall.svg")
	b.note("Drew %s.", path)
	return os.WriteFile(path, stallPicture(theirs, ours), 0o666)
}

// receive runs r's command in front of the reader, and fills in its times.
func (b *bench) receive(r *reception) error {
	// The stall follows the last line that is due before stallFrom.
	const interval = time.Second / pictureRate
	const lastRead = stallFrom*time.Second - interval*3/2
	script := fmt.Sprintf(`seq 1000 | %s | while read -r line; do
		now=${EPOCHREALTIME/./}; echo $((at = now - ${first:=$now}))
		((at > %d)) && break
		((at >= %d && !stalled++)) && sleep $((%d - at))e-6
	done; true`, r.command, pictureSeconds*1_000_000, lastRead.Microseconds(), stallUntil*1_000_000)
	out, err := b.command("bash", "-c", script).Output()
	if err != nil {
		return fmt.Errorf("%s: %w", r.command, err)
	}
	for word := range strings.FieldsSeq(string(out)) {
		microseconds, err := strconv.Atoi(word)
		if err != nil {
			return err
		}
		r.times = append(r.times, time.Duration(microseconds)*time.Microsecond)
	}
	if len(r.times) <= stallFrom*pictureRate {
		return fmt.Errorf("%s passed only %d lines", r.command, len(r.times))
	}
	return nil
}

func (r *reception) mostInASecond() (most int) {
	for i, at := range r.times {
		end, _ := slices.BinarySearch(r.times, at+time.Second)
		most = max(most, end-i)
	}
	return most
}

// bySecond cuts a little before each full second, so that jitter does not decide
// on which side the line that is due just then falls.
func (r *reception) bySecond() []int {
	counts := make([]int, pictureSeconds)
	for _, at := range r.times {
		if second := int((at + 5*time.Millisecond) / time.Second); second < pictureSeconds {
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
