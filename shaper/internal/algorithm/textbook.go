package algorithm

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// textbookRule makes r decide as the classic listings do: they look at the
// balance before a unit, and not at its cost. Its meters report a load that is
// below capacity exactly when a listing passes the unit.
func textbookRule(r Rule) Rule {
	r.textbook = true
	switch r.Algorithm {
	case limit.TokenBucket:
		r.meter = &textbookBucket{tokenBucket{r.Count, r.Period}}
	case limit.SlidingWindow:
		r.meter = &textbookSliding{r.Count, r.Period}
	}
	return r
}

// A textbookBucket passes a unit on any part of a token.
type textbookBucket struct{ tokenBucket }

func (b *textbookBucket) Advance(s *State, now Instant) int64 {
	load := b.tokenBucket.Advance(s, now)
	if load > 0 && s.Carry > 0 {
		return load - 1
	}
	return load
}

// A textbookSliding opens a window at the first unit more than a period after
// the last one opened, and passes a unit unless the estimate is above count.
type textbookSliding struct {
	count  int64
	period time.Duration
}

func (w *textbookSliding) Advance(s *State, now Instant) int64 {
	s.At = max(s.At, now)
	switch {
	case s.End == 0:
		s.Carry = w.count
		s.End = arith.Add(s.At, w.period)
	case s.At > s.End:
		s.Carry, s.Used = s.Used, 0
		s.End = arith.Add(s.At, w.period)
	}
	return arith.Add(arith.Mul(s.Carry, s.End-s.At).Ceil(int64(w.period)), s.Used) - 1
}

// FallsTo is an upper bound: the listing's past fades only as units arrive.
func (w *textbookSliding) FallsTo(s *State, _ int64) Instant {
	return arith.Add(s.End, w.period)
}
