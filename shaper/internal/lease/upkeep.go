package lease

import (
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// watchInterval is how often an idle process looks whether a store that can lose
// its records has lost them. It stops once the limits are at rest.
const watchInterval = time.Second

// upkeep is the visits to the store that no unit asks for. One timer serves them all.
type upkeep struct {
	timer   *time.Timer
	timerAt instant // 0 if the timer is not set

	lessees   []*Set  // the sets with a lease
	keysWait  instant // a key that is known to be spent waits until then
	nextAsked instant // a waiter will visit the store by then anyway
}

// planHandBack has s hand back what is left of its lease when that closes.
func (c *Client) planHandBack(s *Set) {
	if !s.listed {
		s.listed = true
		c.lessees = append(c.lessees, s)
	}
	c.upkeepBy(s.lease.closes - s.lease.ahead)
}

// noteWaiter is told that s will not ask again before its quietUntil.
func (c *Client) noteWaiter(s *Set, now instant) {
	if !s.isPrimary() && s.quietUntil > c.keysWait {
		c.keysWait = s.quietUntil
		c.upkeepBy(c.nextRead(now))
	}
}

// nextRead says when the main ledger is to be read, if nothing else reads it first.
func (c *Client) nextRead(now instant) instant {
	switch {
	case now < c.keysWait:
		return c.mainSeen + poll
	case c.config.Store.Durable() || !c.main.matters(now):
		return algorithm.Never
	}
	return max(c.mainSeen+watchInterval, c.nextAsked+poll)
}

func (c *Client) planUpkeep(now instant) {
	if c.err != nil {
		c.upkeepBy(now + poll)
		return
	}
	if len(c.lessees) == 0 {
		c.timerAt = 0 // so the timer may move later, which spares a wake-up
	}
	c.upkeepBy(c.nextRead(now))
}

func (c *Client) upkeepBy(at instant) {
	if c.closed || at == algorithm.Never || c.timerAt != 0 && c.timerAt <= at {
		return
	}
	c.timerAt = at
	if wait := at - c.owner.Now(); c.timer == nil {
		c.timer = time.AfterFunc(wait, c.runUpkeep)
	} else {
		c.timer.Reset(wait)
	}
}

func (c *Client) stopUpkeep() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *Client) runUpkeep() {
	c.owner.Lock.Lock()
	defer c.owner.Lock.Unlock()
	c.timerAt = 0
	if c.closed {
		return
	}
	now := c.owner.Now()
	c.handBackExpired(now)
	switch {
	case c.current != nil: // the end of the batch plans anew
	case c.err != nil || c.nextRead(now) <= now:
		c.readMain()
	default:
		c.planUpkeep(now)
	}
}

func (c *Client) handBackExpired(now instant) {
	next := algorithm.Never
	c.lessees = slices.DeleteFunc(c.lessees, func(s *Set) bool {
		leftover := s.lease.hasLeftover()
		if leftover && s.lease.covers(cost{}, now) {
			next = min(next, s.lease.closes-s.lease.ahead)
			return false
		}
		if leftover {
			s.enqueue()
		}
		s.listed = false
		return true
	})
	if next < algorithm.Never {
		// The leases of many keys go back together.
		c.upkeepBy(max(next, now+algorithm.StepTime))
	}
}
