package shaper

import "time"

// clock reads the wall clock once, to align windows with Unix time, and the
// monotonic clock from then on, so that no step of the wall clock matters.
type clock struct {
	base   time.Time
	offset instant // base, as an instant
}

func newClock() clock {
	base := time.Now()
	return clock{base, instant(base.UnixNano())}
}

func (c *clock) now() instant { return c.offset + time.Since(c.base) }

// instantOf prefers the monotonic reading of t, if it has one.
func (c *clock) instantOf(t time.Time) instant { return unixInstant(c.base.Add(t.Sub(c.base))) }

// unixInstant clamps t to the years from 1970 to 2260.
func unixInstant(t time.Time) instant {
	const latest = never - 2*maxPeriod
	switch seconds := t.Unix(); {
	case seconds < 0:
		return 0
	case seconds >= int64(latest/time.Second):
		return latest
	}
	return instant(t.UnixNano())
}
