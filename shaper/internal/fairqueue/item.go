// Package fairqueue holds the units that wait, in a [Flow] for each key, and a
// [Queue] serves the flows in turn.
//
// Like package algorithm it is handed the time, and has no lock or goroutine.
package fairqueue

import (
	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// An Instant is an [algorithm.Instant].
type Instant = algorithm.Instant

const never = algorithm.Never

// An Item is a unit on its way through a Shaper.
type Item[T any] struct {
	Unit    T
	Cost    limit.Cost
	Hash    uint64  // of its key's text
	Key     uint64  // the ID of the key that it is charged to
	At      Instant // the time that its caller gave; in a queue, when it arrived
	Size    int64   // the memory that it holds while it waits
	Hint    uint32  // where its key probably is in the table, or 0
	Verdict Verdict
	Exempt  bool
}

// A Verdict says that a unit passes, or why it is dropped.
type Verdict uint8

// The verdicts. Package shaper names and explains them as its Reasons.
const (
	Pass Verdict = iota
	OverRate
	Oversize
	QueueFull
	TooLate
	CoDelDrop
	Paused
	Closed
	StoreAway
	WrongClock
	Panicked
	Undecided // it was set aside for the store, and gets its verdict later
	Verdicts  // how many there are
)
