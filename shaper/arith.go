package shaper

import (
	"math"
	"math/bits"
)

// plus adds two non-negative numbers, and saturates rather than wraps.
func plus[N ~int64](a, b N) N {
	if sum := a + b; sum >= 0 {
		return sum
	}
	return math.MaxInt64
}

// wide is an unsigned 128-bit number: a count times a duration needs one.
type wide struct{ hi, lo uint64 }

func product[A, B ~int64](a A, b B) wide {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return wide{hi, lo}
}

func (w wide) add(n int64) wide {
	lo, carry := bits.Add64(w.lo, uint64(n), 0)
	return wide{w.hi + carry, lo}
}

// sub returns w - v, and whether that is zero or more.
func (w wide) sub(v wide) (wide, bool) {
	lo, borrow := bits.Sub64(w.lo, v.lo, 0)
	hi, borrow := bits.Sub64(w.hi, v.hi, borrow)
	return wide{hi, lo}, borrow == 0
}

func (w wide) below(n int64) bool { return w.hi == 0 && w.lo < uint64(n) }

// div returns the quotient, saturated, and the remainder.
func (w wide) div(n int64) (quotient, remainder int64) {
	switch {
	case w.below(n):
		return 0, int64(w.lo)
	case w.hi >= uint64(n):
		return math.MaxInt64, 0
	}
	q, r := bits.Div64(w.hi, w.lo, uint64(n))
	return int64(min(q, math.MaxInt64)), int64(r)
}

func (w wide) floor(n int64) int64 {
	q, _ := w.div(n)
	return q
}

func (w wide) ceil(n int64) int64 { return w.add(n - 1).floor(n) }
