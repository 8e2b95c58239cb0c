package unread

import (
	"math"
	"time"

	"github.com/throttle/throttle/shaper"
)

const (
	// Unlimited is the allowance where no limit counts units.
	Unlimited = math.MaxInt64
	// StallTime is the wait from which a reader counts as having stalled. A
	// limit catches up on a shorter one, as on a late wake-up.
	StallTime = 10 * time.Millisecond
	// LongestPause is the most that [Allowance.Pause] returns.
	LongestPause = time.Second

	// pipeLines is more lines than a pipe can hold.
	pipeLines = 1 << 20
)

// An Allowance is how many units may be unread under some limits.
type Allowance struct {
	Units    int64
	interval time.Duration // between two units, at the rate
}

// AllowanceOf takes the strictest of the count limits, which must be resolved.
// Each allows what it lets out at once, or [Time] of its rate if that is more.
func AllowanceOf(limits []shaper.Limit) Allowance {
	least := Allowance{Units: Unlimited}
	for _, l := range limits {
		if l.IsUnlimited() || l.Measure != shaper.Units {
			continue
		}
		if units := DueWithin(l, Time); units < least.Units {
			least = Allowance{units, l.Period / time.Duration(l.Count)}
		}
	}
	return least
}

// DueWithin is what a resolved limit lets out at once, or its rate for d if that is more.
func DueWithin(l shaper.Limit, d time.Duration) int64 {
	atOnce := l.Count
	switch l.Algorithm {
	case shaper.LeakyBucket:
		atOnce = 1
	case shaper.TokenBucket:
		atOnce = l.Burst
	}
	return max(atOnce, int64(min(float64(l.Count)*float64(d)/float64(l.Period), 1<<62)))
}

// NeedsCounting is false for an allowance of more lines than a pipe can hold.
func (a Allowance) NeedsCounting() bool { return a.Units <= pipeLines }

// Duration is how long some units take at the rate, up to [Time].
func (a Allowance) Duration(units int64) time.Duration {
	return time.Duration(min(float64(units)*float64(a.interval), float64(Time)))
}

// Pause is how long a writer should sleep before it asks for room again, given how
// long it has waited. It asks eight times while the allowance would drain at the
// rate, so that a slow reader never runs dry. To save CPU in a stall, the pause
// grows: quickly to about [Time], and then slowly to [LongestPause].
func (a Allowance) Pause(waited time.Duration) time.Duration {
	const shortest = 20 * time.Microsecond
	return max(shortest, a.Duration(a.Units)/8, min(waited/4, Time+waited/64, LongestPause))
}
