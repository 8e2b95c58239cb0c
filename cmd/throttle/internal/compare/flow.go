package compare

import (
	"maps"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
)

// A flow measures a stream of units, whose times never decrease, in bounded memory.
type flow struct {
	measure shaper.Measure
	latest  time.Duration
	window  window
	history history
}

func newFlow(l shaper.Limit) flow {
	return flow{measure: l.Measure, window: window{period: l.Period}, history: history{step: finestStep(l.Period)}}
}

func (f *flow) add(at time.Duration, cost shaper.Cost) {
	f.latest = at
	f.window.add(sample{at, cost.In(f.measure)})
	f.history.add(sample{at, cost.In(f.measure)})
}

// A sample is an amount and its time since 1970.
type sample struct {
	at     time.Duration
	amount int64
}

// A window finds the most in any interval of one period.
type window struct {
	period  time.Duration
	samples []sample // of the last period
	sum     int64

	most    int64
	busiest time.Duration // the start of the first interval that held it
}

// exactSamples is how many instants of one period are told apart. Any more are
// merged with neighbours less than this fraction of a period away.
const exactSamples = 1 << 20

func (w *window) add(s sample) {
	for len(w.samples) > 0 && w.samples[0].at <= s.at-w.period {
		w.sum -= w.samples[0].amount
		w.samples = w.samples[1:]
	}
	n, grain := len(w.samples), time.Duration(0)
	if n >= exactSamples {
		grain = w.period / exactSamples
	}
	if n > 0 && s.at-w.samples[n-1].at <= grain {
		w.samples[n-1].amount += s.amount
	} else {
		w.samples = append(w.samples, s)
	}
	if w.sum += s.amount; w.sum > w.most {
		w.most, w.busiest = w.sum, w.samples[0].at
	}
}

// A history is amounts by step of time. The step grows tenfold whenever too many
// are in use; silence takes no room.
type history struct {
	step  time.Duration
	steps []sample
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

func (h *history) add(s sample) {
	if n := len(h.steps); n > 0 && s.at-h.steps[n-1].at < h.step {
		h.steps[n-1].amount += s.amount
		return
	}
	h.steps = append(h.steps, sample{s.at.Truncate(h.step), s.amount})
	if len(h.steps) > maxSteps {
		fine := h.steps
		h.step, h.steps = 10*h.step, nil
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
