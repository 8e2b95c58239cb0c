package shaper

import (
	"math"
	"slices"
	"time"
)

// An instant is a time, as the span since the Unix epoch. None is negative.
type instant = time.Duration

const never instant = math.MaxInt64

// state is what one limit remembers of one stream. The five algorithms share
// its shape, and the zero value is at rest under each.
type state struct {
	at      instant // the latest time seen; in the future while a window is in debt
	used    int64   // buckets: tokens missing; windows: the open window's or slot's count
	charged instant // when used last grew
	carry   int64   // buckets: progress to the next token, out of period; sliding: the previous count
	end     instant // windows: when the open window or slot closes
	closed  *ring   // rolling: the closed slots still in view
}

// A meter is one algorithm's arithmetic. It sees a state as a load, which time
// takes away and units add to; a unit fits if it leaves the load within capacity.
type meter interface {
	// advance moves s on to now, never back, and returns its load.
	advance(s *state, now instant) int64
	// fallsTo says when the load will be at most level, if nothing is added.
	fallsTo(s *state, level int64) instant
}

func (s state) clone() state {
	if s.closed != nil {
		s.closed = &ring{s.closed.total, slices.Clone(s.closed.slots)}
	}
	return s
}
