package algorithm

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A slidingWindow counts in fixed windows, and supposes that the units of the
// previous one came evenly:
//
//	load = ⌊previous × (end − now) ÷ period⌋ + current
type slidingWindow struct{ period time.Duration }

func slidingRule(l limit.Limit) Rule {
	// Up to a step goes unspent as each window ends: keep that to 0.2%.
	most := max(1, l.Count/500)
	return Rule{meter: &slidingWindow{l.Period}, Capacity: l.Count, step: min(earned(l, StepTime), most), chunk: min(chunkOf(l), most)}
}

func (w *slidingWindow) Advance(s *State, now Instant) int64 {
	s.At = max(s.At, now)
	if s.At >= s.End {
		s.Carry = 0
		if s.At-s.End < w.period {
			s.Carry = s.Used
		}
		s.Used = 0
		s.End = windowEnd(s.At, w.period)
	}
	return arith.Add(arith.Mul(s.Carry, s.End-s.At).Floor(int64(w.period)), s.Used)
}

func (w *slidingWindow) FallsTo(s *State, level int64) Instant {
	previous, allowed, end := s.Carry, level-s.Used, s.End
	if allowed < 0 { // not in this window, so in the next
		previous, allowed, end = s.Used, level, arith.Add(s.End, w.period)
	}
	if previous <= allowed {
		return s.At
	}
	// ⌊previous × left ÷ period⌋ ≤ allowed while previous × left < (allowed+1) × period.
	left := arith.Mul(allowed+1, w.period).Ceil(previous) - 1
	return max(s.At, end-time.Duration(left))
}
