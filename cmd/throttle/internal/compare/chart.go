package compare

import (
	"slices"
	"time"
)

// A chart is the histories on one scale, ready for any medium.
type chart struct {
	start, step time.Duration
	offered     []int64   // by column
	forwarded   [][]int64 // by algorithm and column
	top         int64     // the amount that fills a column
	strays      bool      // a far-off first or last time was left out
}

// fewPeriods is how many can be told apart by eye.
const fewPeriods = 12

// chart spreads a result that is not empty over at most the given number of columns.
func (r *Result) chart(columns int) chart {
	from, before, strays := r.offered.history.course(r.limit.Period)
	grain, end := r.offered.history.step, r.offered.history.end(before)
	for _, o := range r.outcomes {
		grain, end = max(grain, o.forwarded.history.step), max(end, o.forwarded.history.end(before))
	}
	if period := r.limit.Period; end-from > period/5 && end-from < fewPeriods*period {
		from, end = from.Truncate(period), (end + period - 1).Truncate(period)
	}
	c := chart{step: columnStep(from, end, grain, r.limit.Period, columns), strays: strays}
	c.start = from.Truncate(c.step)
	columns = int((end-c.start-1)/c.step) + 1
	c.offered = c.spread(r.offered.history, columns)
	for _, o := range r.outcomes {
		series := c.spread(o.forwarded.history, columns)
		c.forwarded, c.top = append(c.forwarded, series), max(c.top, slices.Max(series))
	}
	// A flood must not flatten what was forwarded.
	if flood := slices.Max(c.offered); c.top == 0 || flood > c.top {
		c.top = max(1, min(flood, 2*c.top))
	}
	return c
}

// columnStep is the least multiple of grain that fits, and that divides the
// period or is divided by it: any other would draw a beat that is not there.
// Traffic has the beats of the clock too, so a round step is preferred.
func columnStep(from, end, grain, period time.Duration, columns int) time.Duration {
	suits := func(step time.Duration) bool {
		return (end-from.Truncate(step)-1)/step < time.Duration(columns) && (period%step == 0 || step%period == 0)
	}
	step := max(grain, ((end - from) / time.Duration(columns)).Truncate(grain))
	for !suits(step) {
		if step < period {
			step += grain
		} else {
			step = step.Truncate(period) + max(grain, period)
		}
	}
	for _, unit := range []time.Duration{time.Second, time.Minute, time.Hour} {
		for _, n := range []int{1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 24, 30} {
			if round := time.Duration(n) * unit; step <= round && round <= 2*step && round%grain == 0 && suits(round) {
				return round
			}
		}
	}
	return step
}

func (c *chart) spread(h history, columns int) []int64 {
	series := make([]int64, columns)
	for _, s := range h.steps {
		if column := (s.at - c.start) / c.step; s.at >= c.start && column < time.Duration(columns) {
			series[column] += s.amount
		}
	}
	return series
}

// course is the stretch of time worth drawing. A wild time at either end of a
// trace has no neighbour to expose it, and would squeeze the rest into one column.
func (h *history) course(period time.Duration) (from, before time.Duration, strays bool) {
	from, before = h.steps[0].at, 1<<63-1
	n := len(h.steps)
	if n < 4 {
		return from, before, false
	}
	var total int64
	for _, s := range h.steps {
		total += s.amount
	}
	second, lastButOne := h.steps[1].at, h.steps[n-2].at
	isStray := func(s sample, gap time.Duration) bool {
		return s.amount <= total/20 && gap/10 > max(lastButOne-second, period)
	}
	if isStray(h.steps[0], second-from) {
		from, strays = second, true
	}
	if last := h.steps[n-1]; isStray(last, last.at-lastButOne) {
		before, strays = lastButOne+(last.at-lastButOne)/2, true
	}
	return from, before, strays
}

// end is the end of the last step that starts before the given time.
func (h *history) end(before time.Duration) time.Duration {
	for _, s := range slices.Backward(h.steps) {
		if s.at < before {
			return s.at + h.step
		}
	}
	return 0
}

func (c *chart) span() time.Duration { return time.Duration(len(c.offered)) * c.step }
