package limit

import (
	"fmt"
	"strings"
)

// Algorithm names a way of holding units to a rate. The zero value leaves the
// choice to [Resolve].
type Algorithm uint8

// The algorithms. Package shaper describes each.
const (
	TokenBucket Algorithm = iota + 1
	LeakyBucket
	FixedWindow
	SlidingWindow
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

// IsBucket tells the two buckets from the three windows.
func IsBucket(a Algorithm) bool { return a == TokenBucket || a == LeakyBucket }
