package compare

import (
	"maps"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
)

// An interval runs from one time since 1970 to just before another.
type interval struct{ from, to time.Duration }

func (i interval) length() time.Duration { return i.to - i.from }

// A traffic is what a meter has found out about a stream of units.
type traffic struct {
	most   int64   // in any interval of one period
	whole  history // of all the time
	detail history // of one stretch, and the period before it
}

// A meter measures a stream of units in bounded memory.
type meter struct {
	traffic
	measure  shaper.Measure
	detailed interval
	latest   time.Duration
	window   window
}

func newMeter(l shaper.Limit, detailed interval) *meter {
	empty := history{step: finestStep(l.Period)}
	detailed.from -= l.Period
	return &meter{traffic: traffic{whole: empty, detail: empty}, measure: l.Measure, detailed: detailed, window: window{period: l.Period}}
}

// add takes a time that is behind, as from a key with a slow clock, for the latest.
func (m *meter) add(at time.Duration, cost shaper.Cost) {
	m.latest = max(m.latest, at)
	s := sample{m.latest, cost.In(m.measure)}
	m.window.add(s)
	m.whole.add(step{s, m.window.sum})
	if m.detailed.from <= s.at && s.at < m.detailed.to {
		m.detail.add(step{s, m.window.sum})
	}
}

func (m *meter) finish() traffic {
	m.most = m.window.most
	return m.traffic
}

// A sample is an amount and its time since 1970.
type sample struct {
	at     time.Duration
	amount int64
}

// A window finds the most in any interval of one period.
type window struct {
	period time.Duration
	blocks [][]sample // the last period's samples; one long slice would be copied as it moved
	count  int        // of samples
	sum    int64

	most    int64
	busiest time.Duration // the start of the first interval that held it
}

const (
	// exactSamples is how many instants of one period are told apart. Any more are
	// merged with neighbours less than this fraction of a period away.
	exactSamples = 1 << 20
	blockSamples = 1 << 10
)

func (w *window) add(s sample) {
	if !w.mergeWithLast(s) {
		if n := len(w.blocks); n == 0 || len(w.blocks[n-1]) == cap(w.blocks[n-1]) {
			w.blocks = append(w.blocks, make([]sample, 0, blockSamples))
		}
		last := &w.blocks[len(w.blocks)-1]
		*last = append(*last, s)
		w.count++
	}
	w.sum += s.amount
	for w.blocks[0][0].at <= s.at-w.period { // never s itself
		w.removeFirst()
	}
	if w.sum > w.most {
		w.most = w.sum
		w.busiest = w.blocks[0][0].at
	}
}

func (w *window) mergeWithLast(s sample) bool {
	if w.count == 0 {
		return false
	}
	var near time.Duration
	if w.count >= exactSamples {
		near = w.period / exactSamples
	}
	block := w.blocks[len(w.blocks)-1]
	last := &block[len(block)-1]
	if s.at-last.at > near {
		return false
	}
	last.amount += s.amount
	return true
}

func (w *window) removeFirst() {
	w.sum -= w.blocks[0][0].amount
	w.count--
	if w.blocks[0] = w.blocks[0][1:]; len(w.blocks[0]) == 0 {
		w.blocks[0] = nil
		w.blocks = w.blocks[1:]
	}
}

// A history is amounts by step of time. The step grows tenfold whenever too many
// are in use; silence takes no room.
type history struct {
	step  time.Duration
	steps []step
}

type step struct {
	sample
	peak int64 // the most in one period that ended at one of the step's units
}

const maxSteps = 1 << 13

// finestStep is the period over a power of ten, so that steps tile periods.
func finestStep(period time.Duration) time.Duration {
	step := period
	for step%10 == 0 && period/step < 1e6 {
		step /= 10
	}
	return step
}

func (h *history) add(s step) {
	if n := len(h.steps); n > 0 && s.at-h.steps[n-1].at < h.step {
		last := &h.steps[n-1]
		last.amount += s.amount
		last.peak = max(last.peak, s.peak)
		return
	}
	s.at = s.at.Truncate(h.step)
	h.steps = append(h.steps, s)
	if len(h.steps) > maxSteps {
		fine := h.steps
		*h = history{step: 10 * h.step}
		for _, s := range fine {
			h.add(s)
		}
	}
}

// delays counts waits, to three significant digits.
type delays struct {
	none   int64
	waited map[time.Duration]int64
	total  int64
	worst  time.Duration
}

func (d *delays) add(delay time.Duration) {
	d.total++
	if delay <= 0 {
		d.none++
		return
	}
	if d.waited == nil {
		d.waited = map[time.Duration]int64{}
	}
	d.waited[threeDigits(delay)]++
	d.worst = max(d.worst, delay)
}

// median is the lower of the middle two, if their number is even.
func (d *delays) median() time.Duration {
	median, seen := time.Duration(0), d.none
	for _, delay := range slices.Sorted(maps.Keys(d.waited)) {
		if 2*seen >= d.total {
			break
		}
		median, seen = delay, seen+d.waited[delay]
	}
	return min(median, d.worst)
}

func threeDigits(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/1000 >= unit {
		unit *= 10
	}
	return d.Round(unit)
}
