package shaper

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Limit is a rate, Count per Period, and how to enforce it:
//
//	Count     int64
//	Period    time.Duration // at most 366 days
//	Measure   Measure       // what Count counts; the default is Units
//	Algorithm Algorithm
//	Burst     int64 // a token bucket's size; 0 means Count
//	Slots     int   // a rolling window's sub-windows, 20 to 10,000; 0 means 20
//	Local     bool  // left out of Sharing
//	Bits      bool  // String spells the rate in bits; Count is bytes all the same
//
// It works as a flag value and as text in configuration files; see [ParseLimit].
type Limit = limit.Limit

// Limits are several limits that apply together. String spells them for a
// message, Counts reports whether any restricts a [Measure], and Shortest finds
// the one with the shortest period.
type Limits = limit.List

// Cost is an amount in each measure: what a unit is charged, what a queue holds,
// what has been counted.
//
//	Units  int64 // lines, datagrams or calls
//	Bytes  int64
//	Tokens int64 // a weight of your own, such as the tokens of a prompt
//
// Its methods are Plus, Minus and Within, and In and With for one [Measure].
type Cost = limit.Cost

// Measure says which field of a [Cost] a limit counts.
type Measure = limit.Measure

// The measures.
const (
	Units  = limit.Units // lines, datagrams or calls
	Bytes  = limit.Bytes
	Tokens = limit.Tokens // a weight of your own, such as the tokens of a prompt
)

// Algorithm names a way of holding units to a rate.
//
// The zero value leaves the choice open. Where units can wait, it becomes
// [LeakyBucket] for the shortest period and [RollingWindow] for longer ones.
// Only one measure is spaced so, the first of units, bytes and tokens: beside it,
// bytes may run 50 ms ahead, and tokens have a RollingWindow.
// Where units cannot wait, it becomes [TokenBucket] for a period under a minute, and
// otherwise [RollingWindow].
type Algorithm = limit.Algorithm

const (
	// TokenBucket holds Burst tokens, starts full and refills continuously.
	// A unit passes if its whole cost is there.
	TokenBucket = limit.TokenBucket
	// LeakyBucket lets a unit leave once the one before has had its cost ÷ rate.
	LeakyBucket = limit.LeakyBucket
	// FixedWindow passes Count in each window. Windows start at multiples of
	// the period in Unix time.
	FixedWindow = limit.FixedWindow
	// SlidingWindow also counts the previous fixed window, weighted by the
	// share of it that lies within one period of now.
	SlidingWindow = limit.SlidingWindow
	// RollingWindow never passes more than Count in any interval of one period.
	RollingWindow = limit.RollingWindow
)

// Never is the wait for something that will not pass, however long one waits.
const Never time.Duration = algorithm.Never

// Unlimited returns the limit that passes everything.
func Unlimited() Limit { return limit.Unlimited() }

// ParseLimit reads RATE[,ALGORITHM][,burst=N][,slots=N][,local], where RATE is like
//
//	100/s  100  0.5/s  30/min  5/15s  1/day  10k lines/s  500pps
//	500B/s  64kB/s  1MiB/s  10MB  8Mbit/s  512kbps  90k tokens/min  unlimited
//
// Spaces and letter case do not matter, except b against B. What could mean
// two things, such as 1M or 1mb/s, is refused with the spellings to choose from.
func ParseLimit(text string) (Limit, error) { return limit.Parse(text) }
