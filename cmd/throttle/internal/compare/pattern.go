package compare

import (
	"fmt"
	"strings"
	"time"

	"github.com/throttle/throttle/shaper"
)

// A phase is a stretch of even traffic. Its times are in periods, and its size
// is in multiples of what the limit allows in one.
type phase struct {
	from, length float64
	size         int64
}

var patterns = map[string][]phase{
	"steady": {{0, 5, 10}},
	"bursts": {{0.2, 0.2, 2}, {2.2, 0.2, 2}, {4.2, 0.2, 2}},
	"edge":   {{0.75, 0.5, 2}},
}

const (
	maxPatternCount = 1_000_000
	patternUnitSize = 100 // bytes, under a count rate
	unitsPerPeriod  = 100 // under a byte rate
)

// OfferPattern offers a built-in trace, scaled to the limit:
//
//   - steady: twice the rate, for five periods
//   - bursts: two periods' worth all but at once, every other period
//   - edge: one period's worth just before a window ends, and one just after
func (c *Comparison) OfferPattern(name string) error {
	phases, known := patterns[strings.ToLower(name)]
	if !known {
		return fmt.Errorf("there is no pattern %q: choose steady, bursts or edge", name)
	}
	count, size := c.limit.Count, int64(patternUnitSize)
	if c.limit.Measure == shaper.Bytes {
		size = max(1, count/unitsPerPeriod)
		count /= size
	}
	if count > maxPatternCount {
		return fmt.Errorf("a pattern takes a count of up to %d a period: write the rate over a shorter period", maxPatternCount)
	}
	for _, s := range phases {
		n := s.size * count
		for i := range n {
			periods := s.from + s.length*(float64(i)+0.5)/float64(n)
			c.Offer(unixEpoch.Add(time.Duration(periods*float64(c.limit.Period)+0.5)), Unit{Cost: shaper.Cost{Units: 1, Bytes: size}})
		}
	}
	return nil
}
