package lease

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// This file has the changes that a user makes to a ledger, for every process.
// Each waits for the store, and fails while that is away.

func (s *Set) edit(imposes bool, change func(l *ledger, now instant) error) error {
	c := s.client
	for c.err == nil && s.task != nil {
		c.await(s.done)
	}
	if c.err != nil {
		return c.err
	}
	t := s.enqueue()
	t.edit = change
	t.byUser = true
	t.imposes = imposes
	c.start()
	c.await(s.done)
	if t.err == nil && s.alone {
		return c.main.edit(true, announceKey)
	}
	return t.err
}

// announceKey tells the processes that have seen a key spent to look again.
func announceKey(main *ledger, now instant) error {
	// A small step, as this is no new agreement on the limits of keys.
	main.ensureKeys(now).agreed++
	main.dirty = true
	return nil
}

// Update replaces the limits, which carry on from the old ones.
func (s *Set) Update(p *Proposal) error {
	err := s.edit(true, func(l *ledger, now instant) error {
		l.pin(p.inPlaceOf(l.rules), now)
		l.keepLong(now)
		return nil
	})
	s.charged = s.charged || err == nil
	return err
}

// UpdateKeys is Update for the limits that each key gets.
func (c *Client) UpdateKeys(p *Proposal) error {
	return c.main.edit(false, func(l *ledger, now instant) error {
		keys := l.ensureKeys(now)
		keys.pin(p.inPlaceOf(keys.rules), now)
		l.keepLong(now)
		return nil
	})
}

// Reset returns the limits to their starting state, and lifts a hold. On the
// main set it also refills every key.
func (s *Set) Reset() error {
	empty := s.client.config.StartEmpty
	return s.edit(false, func(l *ledger, now instant) error {
		l.refill(empty, now)
		return nil
	})
}

// Refill is Reset for a process that does not join. The limits that it has
// proposed, if any, replace the store's.
func (s *Set) Refill() error {
	empty := s.client.config.StartEmpty
	return s.edit(true, func(l *ledger, now instant) error {
		switch {
		case !s.proposal.rules.empty():
			l.impose(s.proposal, now)
			l.keepLong(now)
		case l.rules.empty() && l.keys == nil && l.held <= now && !s.alone:
			return ErrNoLimit
		case empty:
			l.keepLong(now)
		}
		l.refill(empty, now)
		return nil
	})
}

// Hold lets nothing pass for d, or until an earlier hold ends if that is later.
// It needs no limits.
func (s *Set) Hold(d time.Duration) error {
	return s.edit(s.proposal.rules.empty(), func(l *ledger, now instant) error {
		l.hold(arith.Add(now, d))
		return nil
	})
}
