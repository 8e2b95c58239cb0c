package shaper_test

import (
	"time"

	"github.com/throttle/throttle/shaper"
)

// A ceiling checks one limit by its promise, knowing nothing of its workings.
type ceiling struct {
	shaper.Limit
	leased  time.Duration // how long after its charge a unit may leave, under sharing
	largest int64
	last    time.Time
	excess  float64 // the most, over all intervals that end now, by which the rate was exceeded
	recent  history
}

func (c *ceiling) holds(now time.Time, cost int64, stalled bool) bool {
	c.largest = max(c.largest, cost)
	perSecond := float64(c.Count) / c.Period.Seconds()
	c.excess = max(0, c.excess-perSecond*now.Sub(c.last).Seconds()) + float64(cost)
	c.last = now
	at := time.Duration(now.UnixNano())
	for c.recent = append(c.recent, passed{at, cost}); c.recent[0].at <= at-c.Period; {
		c.recent = c.recent[1:]
	}
	switch most := max(c.Count, c.largest); {
	case c.Algorithm == shaper.TokenBucket, c.Algorithm == shaper.LeakyBucket:
		return c.excess <= float64(max(c.Burst, c.largest))+perSecond*(0.010+c.leased.Seconds())+1e-6
	case c.Algorithm == shaper.RollingWindow:
		return c.recent.between(at-c.Period+c.leased, at+1) <= most
	case stalled: // a write that is held up can land in the next window
		return c.recent.between(at.Truncate(c.Period), at+1) <= 2*most
	default:
		return c.recent.between(at.Truncate(c.Period)+c.leased, at+1) <= most
	}
}
