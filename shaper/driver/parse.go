package driver

import (
	"net/netip"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/internal/match"
)

// ParseAlgorithm reads a full name, such as "token-bucket", or a short one, such as "token".
func ParseAlgorithm(name string) (shaper.Algorithm, error) { return limit.ParseAlgorithm(name) }

// ParseSize reads a count, such as "100" or "10k lines", a number of bytes, such
// as "64KiB", or "2k tokens". The other fields of the result are zero.
func ParseSize(text string) (shaper.Cost, error) { return limit.ParseSize(text) }

// ParsePeriod reads a span of up to 366 days: "s", "15s", "1.5 hours" or "1h30m".
func ParsePeriod(text string) (time.Duration, error) { return limit.ParsePeriod(text) }

// A Matcher reads the names of [shaper.Config.LimitsFor] as a Shaper does.
type Matcher struct{ names *match.Table[[]shaper.Limit] }

// NewMatcher returns a Matcher, which goroutines may share.
func NewMatcher(limitsFor map[string][]shaper.Limit) Matcher { return Matcher{match.New(limitsFor)} }

// Block returns the narrowest of the names that are blocks or addresses and hold addr.
func (m Matcher) Block(addr netip.Addr) (netip.Prefix, bool) {
	return m.names.Block(match.Single(addr))
}
