package algorithm

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A tokenBucket holds up to a burst of tokens, and earns count of them in each
// period. A unit passes if its whole cost is there.
//
// Credit is reckoned in 1/period of a token, so that a nanosecond earns a whole
// number of them, count, and nothing is lost to rounding.
type tokenBucket struct {
	count  int64
	period time.Duration
}

func tokenRule(l limit.Limit) Rule {
	r := Rule{meter: &tokenBucket{l.Count, l.Period}, Capacity: l.Burst, step: earned(l, StepTime), chunk: chunkOf(l)}
	// A burst that was chosen is the step of raw bytes, unless that would stop their flow for a second.
	if l.Burst != l.Count && l.Burst < earned(l, time.Second) {
		r.chunk = max(l.Burst, r.step)
	}
	return r
}

func (b *tokenBucket) Advance(s *State, now Instant) int64 {
	if now <= s.At {
		return s.Used
	}
	credit := arith.Mul(now-s.At, b.count).Add(s.Carry)
	s.At = now
	if surplus, full := credit.Sub(arith.Mul(s.Used, b.period)); full {
		s.Used, s.Carry = 0, 0
		// A wait ends on a whole nanosecond, a little after the bucket has
		// filled. Keep what that little earned, or each wait would lose it.
		if surplus.Below(min(b.count, int64(b.period))) {
			s.Carry = int64(surplus.Lo)
		}
		return 0
	}
	earned, carry := credit.Div(int64(b.period))
	s.Used -= earned
	s.Carry = carry
	return s.Used
}

func (b *tokenBucket) FallsTo(s *State, level int64) Instant {
	if s.Used <= level {
		return s.At
	}
	missing, _ := arith.Mul(s.Used-level, b.period).Sub(arith.Uint128{Lo: uint64(s.Carry)})
	return arith.Add(s.At, time.Duration(missing.Ceil(b.count)))
}
