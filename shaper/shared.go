package shaper

import (
	"errors"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/lease"
)

// This file joins a Limiter and a Shaper to a store.

// openLimits returns the limits on all units: leased if there is a store, and
// otherwise local. wake and changed are those of [lease.Config].
func openLimits(g *gate, c *Config, limits Limits, d defaults, wake, changed func()) (limitSet, error) {
	if c.Sharing.Store == nil {
		return newLocalSet(limits, d, g.Now())
	}
	if len(limits) == 0 {
		return nil, errors.New("with keys it is the total that is shared, and there is none")
	}
	shared, err := c.leaseConfig(limits, d.waits)
	if err != nil {
		return nil, err
	}
	shared.Wake, shared.Changed = wake, changed
	return lease.Open(g, shared)
}

// fetchCredit sees that there is shared credit for the first unit of batch, if
// it would pass with it, and returns the time to judge it at.
func (s *Shaper[T]) fetchCredit(batch []item[T], now instant) instant {
	it := &batch[0]
	if it.Exempt || s.queue.Contended() || !s.limits.(*lease.Client).MayHelp(it.Cost, now) {
		return now
	}
	if key := s.keys.Get(it.Hash); key != nil {
		if key.Waiting() || s.keys.Own(key).Due(it.Cost, algorithm.Wait, now, now) > now {
			return now
		}
	}
	if s.overflow == queueing {
		s.handOver() // the outbox may point into the caller's buffers
	}
	return s.limits.Prepare(it.Cost, now)
}

// blame names the store as the reason for a drop, while it is away and nothing stands in.
func (s *Shaper[T]) blame(why fairqueue.Verdict) fairqueue.Verdict {
	sharing := &s.config.Sharing
	if sharing.Store == nil || len(sharing.Fallback) > 0 || why == fairqueue.Closed || s.limits.Err() == nil {
		return why
	}
	return fairqueue.StoreAway
}
