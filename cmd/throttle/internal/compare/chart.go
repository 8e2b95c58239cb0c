package compare

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// fewPeriods is how many can be told apart by eye.
const fewPeriods = 12

// A chart is plots on one scale, laid out for the text and the picture alike.
type chart struct {
	interval
	step    time.Duration // the width of a column
	heading string
	note    string
	top     int64 // the level that fills a plot
	offered series
	plots   []plot
	edges   []int // the columns at which a window begins, if they are few
	pointer int   // the column of the busiest stretch, or -1
}

// A plot is what was forwarded, in front of what was offered.
type plot struct {
	name string
	series
}

// A series has two figures for each column.
type series struct {
	amounts []int64 // in the column itself
	// levels is the most that a key has in any one period that ends in the column.
	// Unlike an amount, it can be held against the limit however wide the column is.
	levels []int64
}

// layout returns the chart that compares the algorithms. If the trace is too long
// for that, it shows the busiest stretch, and comes after an overview.
func (c *Comparison) layout(columns int) []chart {
	whole := c.wholeChart(columns)
	if whole.length()/c.limit.Period <= fewPeriods {
		return []chart{c.scaled(whole, "")}
	}
	whole.plots = []plot{{"offered", whole.spread(history{}, 0)}}
	whole.pointer = min(int(max(c.busiest.from+c.busiest.length()/2-whole.from, 0)/whole.step), whole.columns()-1)
	busiest := c.chart(c.busiest, columns, func(m *meter) history { return m.detail })
	return []chart{c.scaled(whole, "Whole trace"), c.scaled(busiest, "Busiest stretch (▲)")}
}

func (c *Comparison) wholeChart(columns int) chart {
	span := interval{c.offered.whole.steps[0].at, c.offered.latest + 1}
	for _, r := range c.runs {
		span.to = max(span.to, r.forwarded.latest+1)
	}
	if period := c.limit.Period; span.length() > period/5 && span.length() < fewPeriods*period {
		span = interval{span.from.Truncate(period), (span.to + period - 1).Truncate(period)}
	}
	return c.chart(span, columns, func(m *meter) history { return m.whole })
}

// chart spreads the histories over at most the given number of columns.
func (c *Comparison) chart(span interval, columns int, historyOf func(*meter) history) chart {
	period, grain := c.limit.Period, historyOf(c.offered).step
	for _, r := range c.runs {
		grain = max(grain, historyOf(r.forwarded).step)
	}
	step := columnStep(span.from, span.to, grain, period, columns)
	ch := chart{interval: interval{span.from.Truncate(step), (span.to - 1).Truncate(step) + step}, step: step, pointer: -1}
	ch.offered = ch.spread(historyOf(c.offered), period)
	for _, r := range c.runs {
		ch.plots = append(ch.plots, plot{r.algorithm.String(), ch.spread(historyOf(r.forwarded), period)})
	}
	for at := period - ch.from%period; at < ch.length() && ch.length()/period <= fewPeriods; at += period {
		ch.edges = append(ch.edges, int(at/step))
	}
	return ch
}

func (ch *chart) columns() int { return int(ch.length() / ch.step) }

func (ch *chart) spread(h history, period time.Duration) series {
	out := series{make([]int64, ch.columns()), make([]int64, ch.columns())}
	steps, level := h.steps, int64(0)
	for ; len(steps) > 0 && steps[0].at < ch.from; steps = steps[1:] {
		if steps[0].at >= ch.from-period {
			level = steps[0].level
		}
	}
	for i := range out.levels {
		out.levels[i] = level
		for ; len(steps) > 0 && (steps[0].at-ch.from)/ch.step == time.Duration(i); steps = steps[1:] {
			out.amounts[i] += steps[0].amount
			out.levels[i] = max(out.levels[i], steps[0].peak)
			level = steps[0].level
		}
	}
	return out
}

// scaled gives a chart its top and its words. The limit is halfway up unless that
// would cut a plot off. A flood that was offered must not flatten what was forwarded.
func (c *Comparison) scaled(ch chart, name string) chart {
	offered := slices.Max(ch.offered.levels)
	ch.top = 2 * min(c.limit.Count, math.MaxInt64/2)
	for _, p := range ch.plots {
		forwarded := slices.Max(p.levels)
		ch.top = max(ch.top, forwarded, min(offered, 2*forwarded))
	}
	if ch.pointer >= 0 { // the overview shows only what was offered
		ch.top = max(ch.top, offered)
	}
	if name != "" {
		ch.heading = fmt.Sprintf("%s: %s from %s UTC", name, duration(ch.length()), unixEpoch.Add(ch.from).UTC().Format("2006-01-02 15:04:05.999999"))
	}
	ch.note = duration(ch.step) + " a column"
	if ch.step > c.limit.Period {
		ch.note += ", each at its peak"
	}
	if offered > ch.top {
		ch.note += ", offered up to " + c.amount(offered)
	}
	return ch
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
