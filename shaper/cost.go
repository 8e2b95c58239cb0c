package shaper

import "math"

// Cost is an amount in both measures: what a unit is charged, what a queue
// holds, what has been counted.
type Cost struct {
	Units int64 // lines, datagrams or calls
	Bytes int64
}

// boundless is the room that no limit restricts.
var boundless = Cost{math.MaxInt64, math.MaxInt64}

// Measure says which half of a [Cost] a limit counts.
type Measure uint8

// The measures.
const (
	Units Measure = iota
	Bytes
)

// In returns the half of c that m counts.
func (c Cost) In(m Measure) int64 {
	if m == Bytes {
		return c.Bytes
	}
	return c.Units
}

func (c Cost) with(m Measure, n int64) Cost {
	if m == Bytes {
		return Cost{c.Units, n}
	}
	return Cost{n, c.Bytes}
}

func (c Cost) plus(d Cost) Cost   { return Cost{plus(c.Units, d.Units), plus(c.Bytes, d.Bytes)} }
func (c Cost) minus(d Cost) Cost  { return Cost{c.Units - d.Units, c.Bytes - d.Bytes} }
func (c Cost) within(d Cost) bool { return c.Units <= d.Units && c.Bytes <= d.Bytes }
