package meter

import (
	"math"
	"slices"
	"time"
)

const (
	sparkCells = 16 // one a second
	etaSeconds = 4

	// A rate is taken over the last few moments in which anything moved, and
	// over a second at least. A fixed span would flicker at 40/min.
	rateMoves = 4
	rateSpan  = time.Second
)

type sample struct {
	at time.Time
	Reading
}

// history remembers enough readings to tell rates.
type history struct {
	first, last sample
	moves       []sample // the latest readings that differ from the one before
	seconds     []sample // about a second apart
}

func (h *history) add(at time.Time, r Reading) {
	now := sample{at, r}
	if h.first.at.IsZero() {
		*h = history{first: now, last: now, moves: []sample{now}, seconds: []sample{now}}
		return
	}
	if r.Units != h.last.Units || r.Bytes != h.last.Bytes {
		h.moves = append(h.moves, now)
	}
	for len(h.moves) > rateMoves && at.Sub(h.moves[1].at) >= rateSpan {
		h.moves = h.moves[1:]
	}
	if at.Sub(h.seconds[len(h.seconds)-1].at) > time.Second-redrawEvery/2 {
		h.seconds = append(h.seconds[max(len(h.seconds)-sparkCells, 0):], now)
	}
	h.last = now
}

// recent returns the samples between which the present rate is measured.
func (h *history) recent() (from, to sample) {
	from, to = h.moves[0], h.moves[len(h.moves)-1]
	if len(h.moves) == 1 {
		return from, h.last
	}
	if len(h.moves) > 2 && from == h.first {
		from = h.moves[1] // the first unit did not have to wait
	}
	usualGap := to.at.Sub(from.at) / time.Duration(len(h.moves)-1)
	if h.last.at.Sub(to.at) > max(3*usualGap, rateSpan) {
		from, to = to, h.last // it has stopped
	}
	return from, to
}

// rate returns how fast a count grew, per second.
func rate(from, to sample, count func(Reading) int64) float64 {
	if !to.at.After(from.at) {
		return 0
	}
	return float64(count(to.Reading)-count(from.Reading)) / to.at.Sub(from.at).Seconds()
}

// remaining estimates the time until size is done, or returns false.
func (h *history) remaining(size int64) (time.Duration, bool) {
	from, to := h.recent()
	if oldest := h.seconds[max(len(h.seconds)-etaSeconds, 0)]; to.at.Sub(from.at) < h.last.at.Sub(oldest.at) {
		from, to = oldest, h.last // the longer view is the steadier
	}
	seconds := float64(max(size-h.last.Done, 0)) / rate(from, to, func(r Reading) int64 { return r.Done })
	// The limits' figure is exact and steady, unless something else is clearly slower.
	const clearlySlower = 1.5
	if least := h.last.LeastLeft; least > 0 && (seconds < clearlySlower*least.Seconds() || math.IsInf(seconds, 0)) {
		return least, true
	}
	const century = 100 * 365 * 24 * 3600
	return time.Duration(seconds * float64(time.Second)), seconds >= 0 && seconds < century
}

// sparkline draws each of the last seconds' rates against the highest of them.
func (h *history) sparkline(count func(Reading) int64) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	rates := make([]float64, sparkCells)
	for i := 1; i < len(h.seconds); i++ {
		rates[sparkCells-len(h.seconds)+i] = rate(h.seconds[i-1], h.seconds[i], count)
	}
	highest := slices.Max(rates)
	cells := make([]rune, sparkCells)
	for i, r := range rates {
		if cells[i] = ' '; r > 0 {
			cells[i] = levels[int(r/highest*float64(len(levels)-1)+0.5)]
		}
	}
	return string(cells)
}
