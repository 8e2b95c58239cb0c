package shaper

import "time"

// windowEnd is the next multiple of period after now.
func windowEnd(now instant, period time.Duration) instant {
	return plus(now-now%period, period)
}

// fixedWindow forgets its count at every multiple of the period.
type fixedWindow struct{ period time.Duration }

func (w *fixedWindow) advance(s *state, now instant) int64 {
	s.at = max(s.at, now)
	if s.at >= s.end {
		s.used, s.end = 0, windowEnd(s.at, w.period)
	}
	return s.used
}

func (w *fixedWindow) fallsTo(s *state, level int64) instant {
	if s.used <= level {
		return s.at
	}
	return s.end
}

// slidingWindow supposes that the previous window's units came evenly:
//
//	load = ⌊previous × (end − now) ÷ period⌋ + current
type slidingWindow struct{ period time.Duration }

func (w *slidingWindow) advance(s *state, now instant) int64 {
	s.at = max(s.at, now)
	if s.at >= s.end {
		s.carry = 0
		if s.at-s.end < w.period {
			s.carry = s.used
		}
		s.used, s.end = 0, windowEnd(s.at, w.period)
	}
	return plus(product(s.carry, s.end-s.at).floor(int64(w.period)), s.used)
}

func (w *slidingWindow) fallsTo(s *state, level int64) instant {
	previous, allowed, end := s.carry, level-s.used, s.end
	if allowed < 0 { // not in this window, so in the next
		previous, allowed, end = s.used, level, plus(s.end, w.period)
	}
	if previous <= allowed {
		return s.at
	}
	// ⌊previous × left ÷ period⌋ ≤ allowed while previous × left < (allowed+1) × period.
	left := product(allowed+1, w.period).ceil(previous) - 1
	return max(s.at, end-time.Duration(left))
}
