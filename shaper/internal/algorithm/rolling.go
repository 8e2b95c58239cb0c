package algorithm

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A rollingWindow counts units in slots. A slot opens with its first unit, takes
// more for one width, and leaves view a period after its last. No unit is
// forgotten early, so the count holds over any interval; and none is
// remembered more than one width too long, which is all the rate it loses.
type rollingWindow struct{ period, width time.Duration }

func rollingRule(l limit.Limit) Rule {
	width := max(1, l.Period/time.Duration(l.Slots))
	return Rule{meter: &rollingWindow{l.Period, width}, Capacity: l.Count, step: 1, chunk: 1}
}

func (w *rollingWindow) Advance(s *State, now Instant) int64 {
	s.At = max(s.At, now)
	if s.Used > 0 && s.At >= s.End {
		if s.At-s.Charged < w.period {
			s.AddSlot(s.Charged, s.Used)
		}
		s.Used = 0
	}
	if s.Used == 0 {
		s.End = arith.Add(s.At, w.width)
	}
	closed := s.closed
	if closed == nil {
		return s.Used
	}
	for !closed.empty() && s.At-closed.oldest >= w.period {
		closed.dropOldest()
	}
	return arith.Add(closed.total, s.Used)
}

func (w *rollingWindow) FallsTo(s *State, level int64) Instant {
	if s.Used > level {
		return arith.Add(s.Charged, w.period)
	}
	if s.closed == nil || s.closed.total <= level-s.Used {
		return s.At
	}
	excess := s.closed.total - (level - s.Used)
	for last, count := range s.Slots {
		if excess -= count; excess <= 0 {
			return arith.Add(last, w.period)
		}
	}
	return s.At
}
