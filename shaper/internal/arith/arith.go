// Package arith is whole-number arithmetic that saturates instead of wrapping.
package arith

import (
	"math"
	"math/bits"
)

// Add adds two non-negative numbers.
func Add[N ~int64](a, b N) N {
	if sum := a + b; sum >= 0 {
		return sum
	}
	return math.MaxInt64
}

// Uint128 holds a count times a duration, which 64 bits cannot.
type Uint128 struct{ Hi, Lo uint64 }

// Mul multiplies two non-negative numbers.
func Mul[A, B ~int64](a A, b B) Uint128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return Uint128{hi, lo}
}

// Add returns u + n.
func (u Uint128) Add(n int64) Uint128 {
	lo, carry := bits.Add64(u.Lo, uint64(n), 0)
	return Uint128{u.Hi + carry, lo}
}

// Sub returns u - v, and whether that is zero or more.
func (u Uint128) Sub(v Uint128) (Uint128, bool) {
	lo, borrow := bits.Sub64(u.Lo, v.Lo, 0)
	hi, borrow := bits.Sub64(u.Hi, v.Hi, borrow)
	return Uint128{hi, lo}, borrow == 0
}

// Below reports whether u < n.
func (u Uint128) Below(n int64) bool { return u.Hi == 0 && u.Lo < uint64(n) }

// Div returns the quotient and the remainder of u ÷ n.
func (u Uint128) Div(n int64) (quotient, remainder int64) {
	switch {
	case u.Below(n):
		return 0, int64(u.Lo)
	case u.Hi >= uint64(n):
		return math.MaxInt64, 0
	}
	q, r := bits.Div64(u.Hi, u.Lo, uint64(n))
	return int64(min(q, math.MaxInt64)), int64(r)
}

// Floor returns u ÷ n, rounded down.
func (u Uint128) Floor(n int64) int64 {
	q, _ := u.Div(n)
	return q
}

// Ceil returns u ÷ n, rounded up.
func (u Uint128) Ceil(n int64) int64 { return u.Add(n - 1).Floor(n) }
