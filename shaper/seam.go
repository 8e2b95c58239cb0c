package shaper

import (
	"context"
	"errors"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

// This file joins a Limiter and a Shaper to a purse.

func (l *Limiter) share() error {
	if l.config.Sharing.Store == nil {
		return nil
	}
	t, err := l.config.terms(false, false)
	if err != nil {
		return err
	}
	return l.openPurse(t, l.sleeper.wake, func([]Limit) {})
}

func (s *Shaper[T]) share() error {
	if s.config.Sharing.Store == nil {
		return nil
	}
	t, err := s.config.terms(s.hooks.Key != nil, s.mode != policing)
	if err != nil {
		return err
	}
	wake := func() {
		if s.queue.first != nil {
			s.queue.wakeAt = min(s.queue.wakeAt, s.now())
		}
		s.sleeper.wake()
	}
	return s.openPurse(t, wake, func(limits []Limit) {
		if s.hooks.Key != nil {
			s.config.Total, s.resolvedTotal = limits, limits
		} else {
			s.resolved = limits
		}
		s.queue.perFlow = s.config.queueSize(s.resolved, s.resolvedTotal)
	})
}

// openPurse shares the limits on all units. A store that is merely away is no
// error: it is joined when it comes back.
func (g *gate) openPurse(t terms, wake func(), adopted func([]Limit)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := &purse{courier: courier{gate: g, terms: t, wake: wake}}
	p.adopt = func(limits []Limit) {
		g.limits = newSet(limits, false)
		g.limits.purse = p
		adopted(limits)
	}
	if len(t.Fallback) > 0 {
		fallback := newSet(t.Fallback, false)
		fallback.reset(t.startEmpty, g.clock.now())
		p.fallback = &fallback
	}
	p.seen = ledger{limits: t.resolved, set: newSet(t.resolved, false)}
	p.adopt(t.resolved)

	first := p.depart(nil)
	err := first.run()
	if errors.Is(err, store.ErrUnusable) {
		return err
	}
	p.arrive(first, err)
	return nil
}

// provide sees that there is shared credit for a unit that would pass if there
// were, and returns the time to judge it at.
func (s *Shaper[T]) provide(it *item[T], now instant) instant {
	p := s.limits.purse
	if it.exempt || s.queue.first != nil || !p.mayHelp(it.cost, now) {
		return now
	}
	f := s.keys.flows.get(it.key)
	if f == nil && s.hooks.Key == nil {
		f = &s.keys.common
	}
	if f != nil {
		if own := s.keys.limitsOf(f); f.length() > 0 || own.due(it.cost, willWait, now, now) > now {
			return now
		}
	}
	if s.mode == queueing {
		s.handOver() // the outbox may point into the caller's buffers
	}
	return p.fill(it.cost, now)
}

func (s *Shaper[T]) provideForRun(run T, cost Cost, now instant) instant {
	_, _, first := s.cut(run, cost, Cost{})
	return s.limits.purse.fill(first, now)
}

// blame names the store as the reason for a drop, while it is away and nothing stands in.
func (g *gate) blame(why Reason) Reason {
	if p := g.limits.purse; p == nil || p.err == nil || p.fallback != nil || why == ReasonClosed {
		return why
	}
	return ReasonStore
}

func (g *gate) storeErr() error {
	if g.limits.purse == nil {
		return nil
	}
	return g.limits.purse.err
}

// outlook returns a copy of the limits on all units, to ask questions of, and
// how far their clock is ahead of ours. A store that is away has no credit.
func (g *gate) outlook() (*set, time.Duration) {
	p := g.limits.purse
	if p == nil {
		return g.limits.clone(), 0
	}
	var l ledger
	var now instant
	err := p.err
	if err == nil {
		p.unlocked(func() { l, now, err = look(context.Background(), p.terms.Store) })
	}
	switch {
	case err == nil:
		l.remind(p.seen.limits, p.seen.agreed, now)
		l.takeBack(p.lease)
		return &l.set, now - g.clock.now()
	case p.fallback != nil:
		return p.fallback.clone(), 0
	}
	spent := g.limits.clone()
	spent.reset(true, g.clock.now())
	return spent, 0
}

func (p *purse) update(config Config, limits []Limit, waits bool) error {
	config.Limits, config.Total = limits, nil
	// As on joining, a limit that names no algorithm adopts the store's.
	if held := p.seen.limits; len(held) == 1 && len(limits) == 1 && config.filled()[0].named() == 0 {
		config.Algorithm = held[0].Algorithm
	}
	resolved, _, err := config.resolve(waits)
	if err != nil {
		return err
	}
	return p.amend(func(l *ledger, now instant) { l.change(resolved, now) })
}

func (g *gate) resetShared() {
	if p := g.limits.purse; p != nil {
		// A failure goes to Notify, and shows in Stats.
		_ = p.amend(func(l *ledger, now instant) { l.restart(p.terms.startEmpty, now) })
	}
}

func (g *gate) closeShared() {
	if g.limits.purse != nil {
		g.limits.purse.close()
	}
}
