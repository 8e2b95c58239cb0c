package limit

import (
	"math"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// Cost is an amount in each measure: what a unit is charged, what a queue
// holds, what has been counted.
type Cost struct {
	Units  int64 // lines, datagrams or calls
	Bytes  int64
	Tokens int64 // a weight of the user's own, such as the tokens of a prompt
}

// Unbounded is the room that no limit restricts.
var Unbounded = InAll(math.MaxInt64)

// InAll is n in whichever measure the limits count.
func InAll(n int64) Cost { return Cost{n, n, n} }

// Measure says which field of a [Cost] a limit counts.
type Measure uint8

// The measures.
const (
	Units Measure = iota
	Bytes
	Tokens
)

// Measures lists them all.
var Measures = [...]Measure{Units, Bytes, Tokens}

// String names m in the plural.
func (m Measure) String() string {
	switch m {
	case Units:
		return "units"
	case Bytes:
		return "bytes"
	}
	return "tokens"
}

// In returns the field of c that m counts.
func (c Cost) In(m Measure) int64 {
	switch m {
	case Units:
		return c.Units
	case Bytes:
		return c.Bytes
	}
	return c.Tokens
}

// With returns c with n in the field that m counts.
func (c Cost) With(m Measure, n int64) Cost {
	switch m {
	case Units:
		c.Units = n
	case Bytes:
		c.Bytes = n
	default:
		c.Tokens = n
	}
	return c
}

// Plus returns c + d. A sum that is too large becomes [math.MaxInt64].
func (c Cost) Plus(d Cost) Cost {
	return Cost{arith.Add(c.Units, d.Units), arith.Add(c.Bytes, d.Bytes), arith.Add(c.Tokens, d.Tokens)}
}

// Minus returns c - d.
func (c Cost) Minus(d Cost) Cost {
	return Cost{c.Units - d.Units, c.Bytes - d.Bytes, c.Tokens - d.Tokens}
}

// Within reports whether c is at most d in every measure.
func (c Cost) Within(d Cost) bool {
	return c.Units <= d.Units && c.Bytes <= d.Bytes && c.Tokens <= d.Tokens
}

// Min is the lesser of a and b in each measure.
func Min(a, b Cost) Cost {
	return Cost{min(a.Units, b.Units), min(a.Bytes, b.Bytes), min(a.Tokens, b.Tokens)}
}

// Least is the smallest field of c.
func Least(c Cost) int64 { return min(c.Units, c.Bytes, c.Tokens) }
