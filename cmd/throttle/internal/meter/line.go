package meter

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// A kind of part. When the terminal is narrow, the last kinds go first.
type kind int

const (
	stateKind kind = iota
	rateKind
	percentKind
	droppedKind
	etaKind
	totalKind
	barKind
	sparkKind
	queuedKind
	byteRateKind
	byteTotalKind
	elapsedKind
)

var colors = map[kind]string{stateKind: "33", rateKind: "1", droppedKind: "31", barKind: "32", sparkKind: "36"}

const (
	separator        = "  "
	minBar, maxBar   = 10, 40
	barFull, barRest = "█", "░"
)

type part struct {
	kind kind
	text string
}

// A line is the meter's parts, in the order in which they are shown.
type line struct {
	parts []part
	done  float64 // from 0 to 1
}

func describe(config Config, h *history, last bool) line {
	var l line
	add := func(k kind, text string) { l.parts = append(l.parts, part{k, text}) }
	now := h.last
	from, to := h.recent()
	if last {
		from, to = h.first, now
	}

	count := func(r Reading) int64 { return r.Bytes }
	byteRate, byteTotal := bytesPer(rate(from, to, count), now.InBits), humanize.IBytes(uint64(now.Bytes))
	if config.Unit == "" {
		add(rateKind, byteRate)
		add(totalKind, byteTotal)
	} else {
		count = func(r Reading) int64 { return r.Units }
		add(rateKind, unitsPer(rate(from, to, count), config.Unit))
		if !config.NoBytes {
			add(byteRateKind, byteRate)
		}
		add(totalKind, humanize.Comma(now.Units)+" "+config.Unit)
		if !config.NoBytes {
			add(byteTotalKind, byteTotal)
		}
	}
	add(elapsedKind, clock(now.at.Sub(h.first.at)))
	if !last {
		add(sparkKind, h.sparkline(count))
	}
	if config.Size > 0 {
		l.done = min(float64(now.Done)/float64(config.Size), 1)
		add(barKind, bar(l.done, minBar))
		add(percentKind, fmt.Sprintf("%d%%", int(l.done*100)))
		if left, known := h.remaining(config.Size); known && !last && now.State == "" {
			add(etaKind, "ETA "+clock(left))
		}
	}
	if now.Queued > 0 {
		add(queuedKind, "queued "+humanize.Comma(now.Queued))
	}
	if now.Dropped > 0 {
		add(droppedKind, "dropped "+humanize.Comma(now.Dropped))
	}
	if now.State != "" {
		add(stateKind, now.State)
	}
	return l
}

// plain returns the line without its drawings, for a log.
func (l line) plain() string {
	var texts []string
	for _, p := range l.parts {
		if p.kind != barKind && p.kind != sparkKind {
			texts = append(texts, p.text)
		}
	}
	return "throttle: " + strings.Join(texts, separator)
}

// fit returns as much of the line as width columns can hold.
func (l line) fit(width int, color bool) string {
	parts := slices.Clone(l.parts)
	for len(parts) > 1 && columns(parts) > width {
		least := slices.MaxFunc(parts, func(a, b part) int { return cmp.Compare(a.kind, b.kind) })
		parts = slices.DeleteFunc(parts, func(p part) bool { return p == least })
	}
	spare := width - columns(parts)
	texts := make([]string, len(parts))
	for i, p := range parts {
		if p.kind == barKind {
			p.text = bar(l.done, min(minBar+spare, maxBar))
		}
		texts[i] = fmt.Sprintf("%.*s", max(width, 0), p.text)
		if code := colors[p.kind]; color && code != "" {
			texts[i] = "\x1b[" + code + "m" + texts[i] + "\x1b[0m"
		}
	}
	return strings.Join(texts, separator)
}

func columns(parts []part) int {
	total := len(separator) * (len(parts) - 1)
	for _, p := range parts {
		total += utf8.RuneCountInString(p.text)
	}
	return total
}

func bar(done float64, width int) string {
	full := int(done * float64(width))
	return strings.Repeat(barFull, full) + strings.Repeat(barRest, width-full)
}

// unitsPer picks the period in which a slow rate comes to one or more.
func unitsPer(perSecond float64, unit string) string {
	n, period := perSecond, "s"
	if n > 0 && n < 0.95 {
		n, period = n*60, "min"
	}
	if n > 0 && n < 0.95 {
		n, period = n*60, "h"
	}
	if n > 0 && n < 9.95 {
		return fmt.Sprintf("%.1f %s/%s", n, unit, period)
	}
	return fmt.Sprintf("%s %s/%s", humanize.Comma(int64(n+0.5)), unit, period)
}

func bytesPer(perSecond float64, inBits bool) string {
	if !inBits {
		return humanize.IBytes(uint64(perSecond+0.5)) + "/s"
	}
	n, prefix := humanize.ComputeSI(math.Round(8 * perSecond))
	return fmt.Sprintf("%.1f %sbit/s", n, prefix)
}

func clock(d time.Duration) string {
	s := int64(d.Round(time.Second).Seconds())
	if s < 3600 {
		return fmt.Sprintf("%d:%02d", s/60, s%60)
	}
	return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
}
