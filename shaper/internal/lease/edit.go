package lease

import (
	"context"
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// This file has the changes that a user makes to a ledger, for every process.
// Each waits for the store, and fails while that is away.

func (s *Set) edit(ctx context.Context, imposes bool, change func(l *ledger, now instant) error) error {
	c := s.client
	for c.err == nil && s.task != nil {
		if err := c.awaitContext(ctx, s.done); err != nil {
			return err
		}
	}
	if c.err != nil {
		return c.err
	}
	t := s.enqueue()
	t.edit = change
	t.byUser = true
	t.imposes = imposes
	c.start()
	if err := c.awaitContext(ctx, s.done); err != nil {
		return err
	}
	if t.err == nil && s.alone {
		return c.main.edit(ctx, true, announceKey)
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

// UpdateContext replaces the limits, which carry on from the old ones.
func (s *Set) UpdateContext(ctx context.Context, p *Proposal) error {
	err := s.edit(ctx, true, func(l *ledger, now instant) error {
		l.pin(p.inPlaceOf(l.rules), now)
		l.keepLong(now)
		return nil
	})
	s.charged = s.charged || err == nil
	return err
}

// UpdateKeysContext is Update for the limits that each key gets.
func (c *Client) UpdateKeysContext(ctx context.Context, p *Proposal) error {
	return c.main.edit(ctx, false, func(l *ledger, now instant) error {
		keys := l.ensureKeys(now)
		keys.pin(p.inPlaceOf(keys.rules), now)
		l.keepLong(now)
		return nil
	})
}

// ResetContext returns the limits to their starting state, and lifts a hold. On the
// main set it also refills every key.
func (s *Set) ResetContext(ctx context.Context) error {
	empty := s.client.config.StartEmpty
	return s.edit(ctx, false, func(l *ledger, now instant) error {
		l.refill(empty, now)
		return nil
	})
}

// RefillContext is Reset for a process that does not join. The limits that it has
// proposed, if any, replace the store's.
func (s *Set) RefillContext(ctx context.Context) error {
	empty := s.client.config.StartEmpty
	return s.edit(ctx, true, func(l *ledger, now instant) error {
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

// HoldContext lets nothing pass for d, or until an earlier hold ends if that is later.
// It needs no limits.
func (s *Set) HoldContext(ctx context.Context, d time.Duration) error {
	return s.edit(ctx, s.proposal.rules.empty(), func(l *ledger, now instant) error {
		l.hold(arith.Add(now, d))
		return nil
	})
}
