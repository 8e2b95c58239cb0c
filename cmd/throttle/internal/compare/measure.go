package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
)

// An interval runs from one time since 1970 to just before another.
type interval struct{ from, to time.Duration }

func (i interval) length() time.Duration { return i.to - i.from }

// stretchAround is five whole periods: at least one before the busiest, to show
// what credit was left, and two after it, to show the queue emptying.
func stretchAround(busiest, period time.Duration) interval {
	from := max(busiest.Truncate(period)-period, 0)
	return interval{from, from + 5*period}
}

// A meter measures a stream of units.
type meter struct {
	measure shaper.Measure
	window  window
	latest  time.Duration
	peak    int64     // the highest level
	whole   history   // of all the time
	detail  history   // of the busiest stretch, and of what may yet become that
	busiest *interval // so far
}

func newMeter(l shaper.Limit, busiest *interval, ids *keyIDs) *meter {
	return &meter{
		measure: l.Measure, busiest: busiest, window: window{period: l.Period, ids: ids},
		whole: history{step: stepOf(l.Period, 1e6)}, detail: history{step: stepOf(l.Period, 1e3)},
	}
}

// stepOf is the period over a power of ten, so that steps tile periods.
func stepOf(period, mostSteps time.Duration) time.Duration {
	step := period
	for step%10 == 0 && period/step < mostSteps {
		step /= 10
	}
	return step
}

// add returns the level of the unit's key. It takes a time that is behind for the latest.
func (m *meter) add(at time.Duration, u unit) int64 {
	m.latest = max(m.latest, at)
	m.expire(m.latest)
	amount := u.cost().In(m.measure)
	level := m.window.add(m.latest, u.key, amount)
	m.peak = max(m.peak, level)
	m.record(m.latest, amount)
	return level
}

func (m *meter) finish() { m.expire(math.MaxInt64) }

// expire removes the samples that are a period old.
func (m *meter) expire(now time.Duration) {
	w := &m.window
	for w.count > 0 && w.oldest.at <= now-w.period {
		lastInstant := w.oldest.at + w.period - 1
		w.removeOldest()
		m.record(lastInstant, 0)
	}
}

// maxSteps bounds a history. It is more than the ten periods that the detail must keep.
const maxSteps = 1 << 14

func (m *meter) record(at time.Duration, amount int64) {
	level, period := m.window.levels.highest(), m.window.period
	s := step{at: at, amount: amount, peak: level, level: level}
	if m.whole.add(s); len(m.whole.steps) > maxSteps {
		fine := m.whole
		m.whole = history{step: 10 * fine.step}
		for _, s := range fine.steps {
			m.whole.add(s)
		}
	}
	if m.detail.add(s); len(m.detail.steps) > maxSteps {
		// A later stretch begins at most three periods ago, and each needs the period before it.
		m.detail.steps = slices.DeleteFunc(m.detail.steps, func(s step) bool {
			return s.at < at-4*period && (s.at < m.busiest.from-period || s.at >= m.busiest.to)
		})
	}
}

// A history is amounts and levels by step of time. Silence takes no room.
type history struct {
	step  time.Duration
	steps []step
}

type step struct {
	at          time.Duration
	amount      int64
	peak, level int64 // the highest level in the step, and the one at its end
}

func (h *history) add(s step) {
	if n := len(h.steps); n > 0 && s.at-h.steps[n-1].at < h.step {
		last := &h.steps[n-1]
		*last = step{last.at, last.amount + s.amount, max(last.peak, s.peak), s.level}
		return
	}
	s.at = s.at.Truncate(h.step)
	h.steps = append(h.steps, s)
}

// delays counts waits, to three significant digits.
type delays struct {
	counts map[time.Duration]int64
	total  int64
	worst  time.Duration
}

func (d *delays) add(delay time.Duration) {
	d.total++
	d.counts[threeDigits(delay)]++
	d.worst = max(d.worst, delay)
}

// median is the lower of the middle two, if their number is even.
func (d *delays) median() time.Duration {
	var seen int64
	for _, delay := range slices.Sorted(maps.Keys(d.counts)) {
		if seen += d.counts[delay]; 2*seen >= d.total {
			return min(delay, d.worst)
		}
	}
	return 0
}

func threeDigits(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/1000 >= unit {
		unit *= 10
	}
	return d.Round(unit)
}

const (
	maxKeys    = 1 << 16 // then the quieter half is forgotten
	maxKeyName = 200     // bytes
	keysShown  = 5
)

// A keyTable finds the busiest keys.
type keyTable map[uint64]*keyTotals

type keyTotals struct {
	name          string
	offered, peak int64
	dropped       [len(algorithms)]int64
}

func (t keyTable) offer(key uint64, name []byte, level int64) {
	k := t[key]
	if k == nil {
		if len(t) == maxKeys {
			middle := t.busiest(maxKeys)[maxKeys/2]
			maps.DeleteFunc(t, func(_ uint64, k *keyTotals) bool { return busierFirst(k, middle) >= 0 })
		}
		k = &keyTotals{name: string(name[:min(len(name), maxKeyName)])}
		t[key] = k
	}
	k.offered++
	k.peak = max(k.peak, level)
}

func (t keyTable) drop(key uint64, algorithm int) {
	if k := t[key]; k != nil {
		k.dropped[algorithm]++
	}
}

func (t keyTable) busiest(n int) []*keyTotals {
	return slices.SortedFunc(maps.Values(t), busierFirst)[:min(len(t), n)]
}

func busierFirst(a, b *keyTotals) int {
	return cmp.Or(cmp.Compare(b.peak, a.peak), cmp.Compare(b.offered, a.offered), cmp.Compare(a.name, b.name))
}
