package fairqueue

import (
	"math"
	"time"
)

// The values that RFC 8289 recommends.
const (
	codelTarget   = 5 * time.Millisecond
	codelInterval = 100 * time.Millisecond
)

// codel tells a burst, which drains by itself, from a standing queue. Once
// the delay has stayed above target for an interval it drops a unit, and goes
// on at interval ÷ √count until the delay falls.
type codel struct {
	standsAt  Instant // when a delay above target counts as standing; 0 while below
	dropping  bool
	nextDrop  Instant
	count     int
	lastCount int // count when dropping last began
}

// drops judges a unit as it leaves the queue. The last one is never dropped:
// that would waste the rate and shorten nobody's wait.
func (c *codel) drops(delay time.Duration, last bool, now Instant) bool {
	switch {
	case delay < codelTarget || last:
		c.standsAt, c.dropping = 0, false
		return false
	case c.standsAt == 0:
		c.standsAt = now + codelInterval
		return false
	case now < c.standsAt || c.dropping && now < c.nextDrop:
		return false
	case c.dropping:
		c.count++
	default:
		// Soon after the last spell, resume at the pace that ended it.
		resumed := c.count - c.lastCount
		if resumed < 1 || now-c.nextDrop >= 16*codelInterval {
			resumed = 1
		}
		c.dropping, c.nextDrop, c.count, c.lastCount = true, now, resumed, resumed
	}
	c.nextDrop += time.Duration(float64(codelInterval) / math.Sqrt(float64(c.count)))
	return true
}
