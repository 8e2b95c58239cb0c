package compare

import (
	"math"
	"slices"
	"time"
)

// A chart is histories in columns of one width, ready for any medium.
type chart struct {
	interval
	step      time.Duration
	offered   series
	forwarded []series // by algorithm
	strays    bool     // a far-off first or last time was left out
}

// A series has two figures for each column.
type series struct {
	amounts []int64 // in the column itself
	// levels is the most in any one period that ends in the column. Unlike an
	// amount, it can be held against the limit however wide the column is.
	levels []int64
}

// fewPeriods is how many can be told apart by eye.
const fewPeriods = 12

// stretchAround is five whole periods: at least one before the busiest, to show
// what credit was left, and two after it, to show the queue emptying.
func stretchAround(busiest, period time.Duration) interval {
	from := max(busiest.Truncate(period)-period, 0)
	return interval{from, from + 5*period}
}

// wholeChart spreads a result that is not empty over at most the given number of columns.
func (r *Result) wholeChart(columns int) chart {
	from, before, strays := r.offered.whole.withoutStrays(r.limit.Period)
	end := r.offered.whole.end(before)
	for _, o := range r.outcomes {
		end = max(end, o.forwarded.whole.end(before))
	}
	if period := r.limit.Period; end-from > period/5 && end-from < fewPeriods*period {
		from, end = from.Truncate(period), (end + period - 1).Truncate(period)
	}
	c := r.chart(interval{from, end}, columns, func(t traffic) history { return t.whole })
	c.strays = strays
	return c
}

// charts returns the chart that compares the algorithms. If the trace is too
// long for that, it shows the busiest stretch, and overview shows the whole.
func (r *Result) charts(columns int) (main chart, overview *chart) {
	whole := r.wholeChart(columns)
	if whole.length()/r.limit.Period <= fewPeriods {
		return whole, nil
	}
	return r.chart(r.busiest, columns, func(t traffic) history { return t.detail }), &whole
}

func (r *Result) chart(span interval, columns int, historyOf func(traffic) history) chart {
	grain := historyOf(r.offered).step
	for _, o := range r.outcomes {
		grain = max(grain, historyOf(o.forwarded).step)
	}
	c := chart{step: columnStep(span.from, span.to, grain, r.limit.Period, columns)}
	c.from = span.from.Truncate(c.step)
	c.to = (span.to - 1).Truncate(c.step) + c.step
	c.offered = c.spread(historyOf(r.offered), r.limit.Period)
	for _, o := range r.outcomes {
		c.forwarded = append(c.forwarded, c.spread(historyOf(o.forwarded), r.limit.Period))
	}
	return c
}

func (c *chart) columns() int { return int(c.length() / c.step) }

// top is the level that fills a plot of one series. It puts the limit halfway
// up, unless that would cut the series off.
func (r *Result) top(shown series) int64 {
	return max(2*min(r.limit.Count, math.MaxInt64/2), slices.Max(shown.levels))
}

// sharedTop is the level that fills each algorithm's plot. It shows what was
// offered too, but a flood must not flatten what was forwarded.
func (r *Result) sharedTop(c *chart) (top int64) {
	for _, s := range c.forwarded {
		top = max(top, r.top(s), min(slices.Max(c.offered.levels), 2*slices.Max(s.levels)))
	}
	return top
}

// boundaries are the starts of windows inside the chart, from its own start, if they are few.
func (c *chart) boundaries(period time.Duration) (times []time.Duration) {
	if c.length()/period > fewPeriods {
		return nil
	}
	for at := period - c.from%period; at < c.length(); at += period {
		times = append(times, at)
	}
	return times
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

func (c *chart) spread(h history, period time.Duration) series {
	out := series{make([]int64, c.columns()), make([]int64, c.columns())}
	for _, s := range h.steps {
		if c.from <= s.at && s.at < c.to {
			out.amounts[(s.at-c.from)/c.step] += s.amount
		}
		// A step still counts in the columns that begin less than a period after it.
		for start := max(s.at.Truncate(c.step)+c.step, c.from); start < min(s.at+period, c.to); start += c.step {
			out.levels[(start-c.from)/c.step] += s.amount
		}
	}
	for _, s := range h.steps {
		if c.from <= s.at && s.at < c.to {
			level := &out.levels[(s.at-c.from)/c.step]
			*level = max(*level, s.peak)
		}
	}
	return out
}

// withoutStrays is the stretch of time worth drawing. A wild time at either end of a
// trace has no neighbour to expose it, and would squeeze the rest into one column.
func (h *history) withoutStrays(period time.Duration) (from, before time.Duration, strays bool) {
	from, before = h.steps[0].at, math.MaxInt64
	n := len(h.steps)
	if n < 4 {
		return from, before, false
	}
	var total int64
	for _, s := range h.steps {
		total += s.amount
	}
	second, lastButOne := h.steps[1].at, h.steps[n-2].at
	isStray := func(s step, gap time.Duration) bool {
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
