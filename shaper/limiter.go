package shaper

import (
	"context"
	"errors"
	"time"
)

// A Limiter decides whether, or when, something may happen. It is safe for
// concurrent use.
//
// Use Allow to refuse the excess, Wait to slow it down, and Next to tell a
// client when to come back. A refusal and a cancelled wait spend nothing.
// Each n is in what the limits count, units or bytes.
type Limiter struct {
	gate
	config Config
}

// NewLimiter returns a Limiter for limit and for any more limits among the
// options. Its default algorithm is that for units that cannot wait.
func NewLimiter(limit Limit, options ...Option) (*Limiter, error) {
	return NewLimiterFrom(configure(limit, options))
}

// NewLimiterFrom is [NewLimiter] for a Config.
func NewLimiterFrom(config Config) (*Limiter, error) {
	l := &Limiter{config: config}
	if c := l.config; c.Block || c.Queue != (Cost{}) || c.MaxDelay != 0 || c.CallerClock {
		return nil, errors.New("blocking, queues and the caller's clock are options of a Shaper: a Limiter has Wait and AllowAt")
	}
	if err := l.config.validate(); err != nil {
		return nil, err
	}
	l.init()
	if err := l.Update(l.config.Limits...); err != nil {
		return nil, err
	}
	l.Reset()
	if err := l.share(); err != nil {
		return nil, err
	}
	return l, nil
}

// Allow reports whether one unit may pass now, and charges it if so.
func (l *Limiter) Allow() bool { return l.allow(l.clock.now(), 1) }

// AllowN is Allow for n at once. It refuses more than Capacity, except under a
// leaky bucket, and refuses while others Wait.
func (l *Limiter) AllowN(n int) bool { return l.allow(l.clock.now(), n) }

// AllowAt is AllowN at time t. A time before one already seen counts as that
// one, and a shared Limiter goes by its store's clock instead.
func (l *Limiter) AllowAt(t time.Time, n int) bool { return l.allow(l.clock.instantOf(t), n) }

func (l *Limiter) allow(now instant, n int) bool {
	l.mu.Lock()
	if l.limits.purse != nil && n >= 0 && l.waiters == 0 {
		now = l.limits.purse.fill(both(n), l.clock.now())
	}
	ok := n >= 0 && !l.closed && l.waiters == 0 && l.limits.admit(nil, both(n), nowOrNever, now, now) <= now
	l.mu.Unlock()
	return ok
}

// Wait blocks until n fit and charges them, serving callers in order. More
// than Capacity pass once the limits are at rest, and leave a debt. The error
// is that of ctx, or [ErrClosed].
func (l *Limiter) Wait(ctx context.Context, n int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case n < 0:
		return errors.New("cannot wait for a negative number")
	case l.config.Textbook:
		return errors.New("the textbook rules cannot wait: use Allow")
	}
	return l.await(ctx, func(from, now instant) instant {
		return l.limits.admit(nil, both(n), willWait, from, now)
	})
}

// Next says how long it is until n fit, if nothing else passes first.
func (l *Limiter) Next(n int) time.Duration { return l.next(l.clock.now(), n) }

// NextAt is Next, counted from time t.
func (l *Limiter) NextAt(t time.Time, n int) time.Duration { return l.next(l.clock.instantOf(t), n) }

func (l *Limiter) next(now instant, n int) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	limits, ahead := l.outlook()
	now += ahead
	return limits.due(both(n), willWait, now, now) - now
}

// Limits returns the limits in force, with every default written out.
func (l *Limiter) Limits() []Limit {
	l.mu.Lock()
	defer l.mu.Unlock()
	var limits []Limit
	for _, r := range l.limits.rules {
		limits = append(limits, r.Limit)
	}
	if limits == nil {
		return []Limit{Unlimited()}
	}
	return limits
}

// Capacity is the most that fits at once: the least burst or count of the limits.
func (l *Limiter) Capacity() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	most := l.limits.capacity()
	return min(most.Units, most.Bytes)
}

// Remaining is how much fits now.
func (l *Limiter) Remaining() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0
	}
	limits, ahead := l.outlook()
	now := l.clock.now() + ahead
	room := limits.room(nowOrNever, now, now)
	return min(room.Units, room.Bytes)
}

// Update replaces the limits and wakes those who wait. A window keeps its
// counts; a bucket keeps its level, capped at the new burst, or its debt.
func (l *Limiter) Update(limits ...Limit) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	config := l.config
	config.Limits = limits
	resolved, _, err := config.resolve(false)
	if err != nil {
		return err
	}
	next := newSet(resolved, config.Textbook)
	if next.counts(Units) && next.counts(Bytes) {
		return errors.New("a Limiter counts units or bytes: for both, use a Shaper")
	}
	if l.limits.purse != nil {
		return l.limits.purse.update(l.config, limits, false)
	}
	l.limits = l.limits.successor(next.rules, l.clock.now())
	l.sleeper.wake()
	return nil
}

// Reset returns to the starting state, full or empty.
func (l *Limiter) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resetShared()
	l.limits.reset(l.config.StartEmpty, l.clock.now())
	l.sleeper.wake()
}

// Close refuses everything from now on, and ends each Wait with [ErrClosed].
// A Limiter that is not shared and that nobody waits on holds nothing, and need not be closed.
func (l *Limiter) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.sleeper.wake()
	l.closeShared()
	return nil
}

// both is n in whichever measure the limits count.
func both(n int) Cost { return Cost{int64(n), int64(n)} }
