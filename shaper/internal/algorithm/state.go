// Package algorithm is the arithmetic of limits: one file for each of the five
// algorithms, and [Set], which applies several limits together.
//
// Everything here is plain state that is handed the time. There is no lock,
// clock, goroutine or store.
package algorithm

import (
	"math"
	"time"

	"github.com/throttle/throttle/shaper/internal/limit"
)

// An Instant is a time, as the span since the Unix epoch. None is negative.
type Instant = time.Duration

const (
	// Never is later than any instant.
	Never Instant = math.MaxInt64
	// Latest is the last instant that leaves room to add two periods. It is in 2260.
	Latest = Never - 2*limit.MaxPeriod
)

// InstantOf converts t, clamped to the years from 1970 to 2260.
func InstantOf(t time.Time) Instant {
	switch seconds := t.Unix(); {
	case seconds < 0:
		return 0
	case seconds >= int64(Latest/time.Second):
		return Latest
	}
	return Instant(t.UnixNano())
}

// State is what one limit remembers of one stream. The five algorithms share
// its shape, and the zero value is at rest under each.
type State struct {
	At      Instant // the latest time seen; in the future while a window is in debt
	Used    int64   // buckets: tokens missing; windows: the open window's or slot's count
	Charged Instant // when Used last grew
	Carry   int64   // buckets: progress to the next token, out of period; sliding: the previous count
	End     Instant // windows: when the open window or slot closes

	closed *slots // rolling: the closed slots still in view
}

// A meter is one algorithm's arithmetic. It sees a state as a load, which time
// takes away and units add to. A unit fits if it leaves the load within capacity.
type meter interface {
	// Advance moves s on to now, never back, and returns its load.
	Advance(s *State, now Instant) int64
	// FallsTo says when the load will be at most level, if nothing is added.
	FallsTo(s *State, level int64) Instant
}

func (s *State) copyFrom(other *State) {
	*s = *other
	if s.closed != nil {
		s.closed = s.closed.clone()
	}
}
