package shaper

import "time"

// Config says how a [Shaper] treats its units. Only Limits is required.
type Config struct {
	// Limits apply together: a unit is charged to all or to none. With
	// [Hooks.Key] they apply to each key.
	Limits []Limit
	// LimitsFor gives some keys limits of their own, in place of Limits. An empty
	// list is no limit. A name may also be a CIDR block, which matches keys that are
	// addresses, or have a * at its start or end. An exact key wins, then the
	// narrowest block, then the longest match with a *. See also [Hooks.Class].
	LimitsFor map[string][]Limit
	// Total caps all keys together. Keys that wait share it fairly; where units
	// cannot wait, it goes to those that come first.
	Total []Limit
	// Algorithm and Burst fill in what the shortest-period limit of each
	// measure in Limits leaves out. Algorithm does so in LimitsFor too.
	Algorithm Algorithm
	Burst     Cost

	// StartEmpty begins with no credit.
	StartEmpty bool
	// Textbook makes the decisions of the classic listings, which let one unit
	// too many through. Units must not be able to wait.
	Textbook bool

	// Block makes Handle wait instead of dropping. With [Hooks.Key] or
	// [Hooks.Pass], units queue so that others can overtake them, and Handle
	// waits only once 64 MiB do.
	Block bool
	// Queue is how much may wait for each key; a zero field does not restrict.
	// A leaky bucket, [Oldest] and [CoDel] imply one period's count.
	//
	// All queues together hold 64 MiB, counting about 120 bytes of bookkeeping
	// for each unit and 350 for each key. More bytes in Queue raise that, and each
	// unit in Queue adds its bookkeeping. Beyond that the longest queue loses.
	Queue Cost
	// MaxDelay drops a unit that has waited this long. It implies a queue.
	MaxDelay time.Duration
	// Policy says who goes when a queue is full.
	Policy Policy

	// MaxKeys is how many busy keys get limits of their own; any more share
	// one. Keys at rest are forgotten. Zero means [DefaultMaxKeys].
	// Shared limits are in the store for every key, and this bounds only their cache.
	MaxKeys int

	// Sharing, if it has a store, shares the limits with other processes.
	Sharing Sharing

	// CallerClock takes the time from [Shaper.HandleAt] and [Shaper.Advance].
	// The Shaper then never sleeps, and must be driven by one goroutine.
	//
	// Each key's limits go by the times of its own units. Total and the queue go
	// by the latest time of all.
	CallerClock bool
}

// DefaultMaxKeys is the default of [Config.MaxKeys].
const DefaultMaxKeys = 1_000_000

// Policy says which unit is dropped from a queue.
type Policy uint8

const (
	// Newest drops the unit that finds its queue full.
	Newest Policy = iota
	// Oldest drops from the front of a full queue to make room.
	Oldest
	// CoDel is Newest, and also drops from the front, ever more often, while
	// the delay stays above 5 ms (RFC 8289).
	CoDel
)
