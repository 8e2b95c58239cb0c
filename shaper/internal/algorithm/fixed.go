package algorithm

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A fixedWindow forgets its count at every multiple of the period.
type fixedWindow struct{ period time.Duration }

func fixedRule(l limit.Limit) Rule {
	return Rule{meter: &fixedWindow{l.Period}, Capacity: l.Count, step: 1, chunk: 1}
}

func (w *fixedWindow) Advance(s *State, now Instant) int64 {
	s.At = max(s.At, now)
	if s.At >= s.End {
		s.Used = 0
		s.End = windowEnd(s.At, w.period)
	}
	return s.Used
}

func (w *fixedWindow) FallsTo(s *State, level int64) Instant {
	if s.Used <= level {
		return s.At
	}
	return s.End
}

// windowEnd is the next multiple of period after now.
func windowEnd(now Instant, period time.Duration) Instant {
	return arith.Add(now-now%period, period)
}
