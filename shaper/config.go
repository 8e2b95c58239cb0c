package shaper

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Config says how a [Shaper] treats its units. Only Limits is required.
type Config struct {
	// Limits apply together: a unit is charged to all or to none. With
	// [Hooks.Key] they apply to each key.
	Limits []Limit
	// Total caps all keys together. Keys that wait share it fairly.
	Total []Limit
	// Algorithm and Burst fill in what the shortest-period limit of each
	// measure in Limits leaves out.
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
	// Queue is how much may wait for each key; a zero half does not restrict.
	// A leaky bucket, [Oldest] and [CoDel] imply one period's count.
	//
	// All queues together hold 64 MiB, counting 64 bytes extra for each unit.
	// More bytes in Queue raise that, and each unit in Queue adds its 64.
	// Beyond that the longest queue loses.
	Queue Cost
	// MaxDelay drops a unit that has waited this long. It implies a queue.
	MaxDelay time.Duration
	// Policy says who goes when a queue is full.
	Policy Policy
	// Async keeps Forward and Flush off the goroutines that call Handle, if
	// there is a queue. A stalled output then holds them up for 50 ms at most.
	Async bool
	// InSteps lets a bucket pass a millisecond's worth at once, where units wait.
	// Rates of 2,000 a second and more then cost far less. [Hooks.Split] implies it.
	InSteps bool

	// MaxKeys is how many busy keys get limits of their own; any more share
	// one. Keys at rest are forgotten. Zero means [DefaultMaxKeys].
	MaxKeys int

	// Sharing, if it has a store, shares the limits with other processes.
	Sharing Sharing

	// CallerClock takes the time from [Shaper.HandleAt] and [Shaper.Advance].
	// The Shaper then never sleeps, and must be driven by one goroutine.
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

// Waits reports whether units can wait under c, in Handle or in a queue.
func (c *Config) Waits() bool {
	isLeaky := func(l Limit) bool { return l.Algorithm == LeakyBucket }
	return c.Block || c.Queue != Cost{} || c.MaxDelay > 0 || c.Policy != Newest ||
		slices.ContainsFunc(c.filled(), isLeaky) || slices.ContainsFunc(c.Total, isLeaky)
}

// Resolve checks c, and returns Limits and Total with every default written out.
func (c *Config) Resolve() (limits, total []Limit, err error) {
	if err := c.validate(); err != nil {
		return nil, nil, err
	}
	return c.resolve(c.Waits())
}

func (c *Config) validate() error {
	has := func(m Measure) bool { return Pacer(c.Limits, m) >= 0 }
	switch {
	case min(c.Queue.Units, c.Queue.Bytes, int64(c.MaxDelay), int64(c.MaxKeys)) < 0 || c.Policy > CoDel:
		return errors.New("the queue, the maximum delay, the number of keys or the policy is out of range")
	case c.Burst.Units != 0 && !has(Units):
		return errors.New("the burst is a count but no rate is: for a byte rate, write a size such as 64KiB")
	case c.Burst.Bytes != 0 && !has(Bytes):
		return errors.New("the burst is in bytes but no rate is: for a count rate, write a number such as 20")
	case c.Textbook && c.Waits():
		return errors.New("the textbook rules only drop: they cannot wait or queue, and have no leaky bucket")
	case c.Block && (c.Queue != Cost{} || c.MaxDelay > 0 || c.Policy != Newest):
		return errors.New("a blocking shaper drops nothing, so it takes no queue size, maximum delay or policy")
	case c.Block && c.CallerClock:
		return errors.New("a shaper on the caller's clock cannot block: give it a queue")
	}
	return nil
}

func (c *Config) resolve(waits bool) (limits, total []Limit, err error) {
	if len(c.Limits) == 0 {
		return nil, nil, errors.New("no limit given")
	}
	if limits, err = withDefaults(c.filled(), waits, c.Textbook); err != nil {
		return nil, nil, err
	}
	total, err = withDefaults(c.Total, waits, c.Textbook)
	return limits, total, err
}

func (c *Config) filled() []Limit {
	limits := slices.Clone(c.Limits)
	for _, m := range []Measure{Units, Bytes} {
		if i := Pacer(limits, m); i >= 0 {
			limits[i].Algorithm = cmp.Or(limits[i].Algorithm, c.Algorithm)
			limits[i].Burst = cmp.Or(limits[i].Burst, c.Burst.In(m))
		}
	}
	return limits
}

// Pacer is the index of the limit of measure m with the shortest period, or -1
// if m is not limited. It is the one that [Config.Algorithm] applies to.
func Pacer(limits []Limit, m Measure) int {
	best := -1
	for i, l := range limits {
		if l.Measure == m && !l.IsUnlimited() && (best < 0 || l.Period < limits[best].Period) {
			best = i
		}
	}
	return best
}

func withDefaults(limits []Limit, waits, textbook bool) ([]Limit, error) {
	resolved := slices.Clone(limits)
	for i, l := range limits {
		if err := l.validate(); err != nil {
			return nil, fmt.Errorf("limit %q: %w", l, err)
		}
		if l.IsUnlimited() {
			continue
		}
		switch {
		case l.named() != 0:
			l.Algorithm = l.named()
		case waits && l.Period == limits[Pacer(limits, l.Measure)].Period:
			l.Algorithm = LeakyBucket
		case waits, l.Period >= time.Minute && !textbook:
			l.Algorithm = RollingWindow
		default:
			l.Algorithm = TokenBucket
		}
		switch {
		case textbook && (l.Algorithm == LeakyBucket || l.Algorithm == RollingWindow):
			return nil, fmt.Errorf("the textbook has no %v: choose token, fixed or sliding", l.Algorithm)
		case l.Algorithm == TokenBucket:
			l.Burst = cmp.Or(l.Burst, l.Count)
		case l.Algorithm == RollingWindow:
			l.Slots = cmp.Or(l.Slots, minSlots)
		}
		resolved[i] = l
	}
	return resolved, nil
}

// queueSize is how much may wait for each key under the resolved limits.
func (c *Config) queueSize(limits, total []Limit) Cost {
	size := c.Queue
	if size == (Cost{}) && !c.Block && (c.MaxDelay == 0 || c.Policy != Newest) {
		if Pacer(limits, Units) < 0 && Pacer(limits, Bytes) < 0 {
			limits = total
		}
		for _, m := range []Measure{Units, Bytes} {
			if i := Pacer(limits, m); i >= 0 {
				size = size.with(m, limits[i].Count)
			}
		}
	}
	return Cost{cmp.Or(size.Units, boundless.Units), cmp.Or(size.Bytes, boundless.Bytes)}
}
