package shaper

import "time"

// bucket earns count tokens a period. It is the token bucket and, with a
// capacity of one that any unit may overdraw, the leaky bucket.
//
// Credit is reckoned in 1/period of a token: a nanosecond earns count of them.
type bucket struct {
	count  int64
	period time.Duration
}

func (b *bucket) advance(s *state, now instant) int64 {
	if now <= s.at {
		return s.used
	}
	credit := product(now-s.at, b.count).add(s.carry)
	s.at = now
	if surplus, full := credit.sub(product(s.used, b.period)); full {
		s.used, s.carry = 0, 0
		// Waits end on whole nanoseconds. Keeping what the last one earned
		// beyond the brim stops that rounding from adding up.
		if surplus.below(min(b.count, int64(b.period))) {
			s.carry = int64(surplus.lo)
		}
		return 0
	}
	earned, carry := credit.div(int64(b.period))
	s.used, s.carry = s.used-earned, carry
	return s.used
}

func (b *bucket) fallsTo(s *state, level int64) instant {
	if s.used <= level {
		return s.at
	}
	missing, _ := product(s.used-level, b.period).sub(wide{lo: uint64(s.carry)})
	return plus(s.at, time.Duration(missing.ceil(b.count)))
}
