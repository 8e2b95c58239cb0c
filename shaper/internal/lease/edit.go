package lease

import (
	"cmp"
	"context"
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// This file has the changes that a user makes to a ledger, for every process.
// Each waits for the store, and fails if that is away or ctx ends. A change that
// had been sent by then may still take effect.

func (s *Set) edit(ctx context.Context, imposes bool, change func(l *ledger, now instant) error) error {
	c := s.client
	err := cmp.Or(c.err, ctx.Err())
	for err == nil && s.task != nil {
		err = c.await(ctx, s.task.batch)
	}
	if err != nil {
		return err
	}
	t := s.enqueue()
	t.edit, t.imposes = change, imposes
	for err == nil && s.task == t {
		err = c.await(ctx, t.batch)
	}
	switch {
	case s.task == t:
		if t.batch != c.current {
			t.edit, t.imposes = nil, false // it has not been sent
		}
		return err
	case t.err == nil && s.only:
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

// Update replaces the limits, which carry on from the old ones.
func (s *Set) Update(ctx context.Context, p *Proposal) error {
	err := s.edit(ctx, true, func(l *ledger, now instant) error {
		l.pin(p.inPlaceOf(l.rules), now)
		l.keepLong(now)
		return nil
	})
	if err == nil && s.proposal == nil {
		s.proposal = p
	}
	return err
}

// UpdateKeys is Update for the limits that each key gets.
func (c *Client) UpdateKeys(ctx context.Context, p *Proposal) error {
	return c.main.edit(ctx, false, func(l *ledger, now instant) error {
		l.pinKeys(p, now)
		return nil
	})
}

// Reset returns the limits to their starting state, and lifts a hold. On the
// main set it also refills every key.
func (s *Set) Reset(ctx context.Context) error {
	return s.edit(ctx, false, func(l *ledger, now instant) error {
		l.refill(s.client.config.StartEmpty, now)
		return nil
	})
}

// Refill is Reset for a process that does not join. The limits that it has
// proposed, if any, replace the store's: those for keys, if it has no others.
func (s *Set) Refill(ctx context.Context) error {
	p, empty := s.proposal, s.client.config.StartEmpty
	return s.edit(ctx, true, func(l *ledger, now instant) error {
		switch {
		case !p.rules.empty() && l.rules.empty() && l.keys != nil && !l.keys.rules.empty():
			l.pinKeys(p, now)
		case !p.rules.empty():
			l.impose(p, now)
			l.keepLong(now)
		case l.rules.empty() && l.keys == nil && l.holdEnds <= now && !s.only:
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
func (s *Set) Hold(ctx context.Context, d time.Duration) error {
	return s.edit(ctx, s.proposal.rules.empty(), func(l *ledger, now instant) error {
		l.hold(arith.Add(now, d))
		return nil
	})
}
