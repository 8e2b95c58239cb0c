package shaper

import (
	"fmt"
	"strings"
)

// Algorithm names a way of holding units to a rate.
//
// The zero value leaves the choice open. It becomes [LeakyBucket] where units
// can wait and [TokenBucket] where they cannot, except that a quota becomes
// [RollingWindow]. A quota is a period of a minute or more where units cannot
// wait, and any but the shortest period of its measure where they can.
type Algorithm uint8

const (
	// TokenBucket holds Burst tokens, starts full and refills continuously.
	// A unit passes if its whole cost is there.
	TokenBucket Algorithm = iota + 1
	// LeakyBucket lets a unit leave once the one before has had its cost ÷ rate.
	LeakyBucket
	// FixedWindow passes Count in each window. Windows start at multiples of
	// the period in Unix time.
	FixedWindow
	// SlidingWindow also counts the previous fixed window, weighted by the
	// share of it that lies within one period of now.
	SlidingWindow
	// RollingWindow never passes more than Count in any interval of one period.
	RollingWindow
)

var algorithmNames = [...]string{
	TokenBucket:   "token-bucket",
	LeakyBucket:   "leaky-bucket",
	FixedWindow:   "fixed-window",
	SlidingWindow: "sliding-window",
	RollingWindow: "rolling-window",
}

// ParseAlgorithm reads a full name, such as "token-bucket", or a short one,
// such as "token".
func ParseAlgorithm(name string) (Algorithm, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	typed := bare(strings.ToLower(name))
	for a := TokenBucket; a <= RollingWindow; a++ {
		if typed == a.short() || typed == bare(a.String()) {
			return a, nil
		}
	}
	return 0, fmt.Errorf("unknown algorithm %q: choose token, leaky, fixed, sliding or rolling", name)
}

// String returns the full name, or "" if the choice is open.
func (a Algorithm) String() string {
	if a > RollingWindow {
		return fmt.Sprintf("Algorithm(%d)", a)
	}
	return algorithmNames[a]
}

func (a Algorithm) short() string {
	short, _, _ := strings.Cut(a.String(), "-")
	return short
}

func (a Algorithm) isBucket() bool { return a == TokenBucket || a == LeakyBucket }
