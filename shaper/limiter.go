package shaper

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Limiter decides whether, or when, something may happen. [NewLimiter] makes
// one, and it is safe for concurrent use.
//
// Use Allow to refuse the excess, Wait to slow it down, and Next to tell a
// client when to come back. A refusal and a cancelled wait spend nothing.
// Each n is in what the limits count: units, bytes or tokens.
type Limiter struct {
	// notBefore is a time before which nothing fits, or 0. It lets a flood be
	// refused without taking the lock.
	notBefore atomic.Int64
	clock     *clock
	textbook  bool

	mu         sync.Mutex // guards the rest
	source     *credit.Source
	waiters    *waitList
	settings   limit.Settings
	streamPace algorithm.Set  // see [Limiter.paceStreams]
	pair       algorithm.Pair // spares each step of a stream an allocation
}

// NewLimiter returns a Limiter for limit and for any more limits among the
// options. A limit that names no algorithm is a [TokenBucket] or, if its period
// is a minute or more, a [RollingWindow]. To space calls evenly, name [LeakyBucket].
func NewLimiter(limit Limit, options ...Option) (*Limiter, error) {
	config, err := Config{Limits: []Limit{limit}}.with(options)
	if err != nil {
		return nil, err
	}
	if err := config.validateForLimiter(); err != nil {
		return nil, err
	}
	l := &Limiter{clock: newClock(), textbook: config.Textbook, settings: config.settings()}
	l.waiters = newWaitList(&l.mu, l.clock)
	l.mu.Lock()
	defer l.mu.Unlock()
	owner := lease.Owner{Lock: &l.mu, Now: l.clock.now, Changed: l.changed}
	source, err := config.newSource(false, false, owner, l.waiters.sleeper.Wake)
	if err != nil {
		return nil, err
	}
	l.source = source
	l.streamPace = algorithm.NewSet(algorithm.NewRules(nil, false))
	l.paceStreams(config.filled())
	if err := source.Join(); err != nil {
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
// one, and any time before 1970 as the start of that year. A shared Limiter
// goes by its store's clock instead.
func (l *Limiter) AllowAt(t time.Time, n int) bool { return l.allow(l.clock.instantOf(t), n) }

func (l *Limiter) allow(now instant, n int) bool {
	notBefore := instant(l.notBefore.Load())
	if n < 0 || n > 0 && now < notBefore {
		return false
	}
	c := limit.InAll(int64(n))
	l.mu.Lock()
	if notBefore != 0 {
		l.notBefore.Store(0)
	}
	set := &l.source.All
	if set.Shared() && l.waiters.len == 0 {
		now = set.Fetch(c, l.clock.now())
	}
	open := !l.waiters.closed && l.waiters.len == 0
	ok := open && algorithm.Admit(set.Limits(), c, algorithm.NoWait, now, now) <= now
	if !ok && open && n == 1 && !l.textbook { // whose refusals do not say for how long they hold
		l.notBefore.Store(int64(set.LocalDue(c, algorithm.Wait, now, now)))
	}
	l.mu.Unlock()
	return ok
}

var errTextbookWaits = errors.New("the textbook rules cannot wait: use Allow")

// Wait blocks until n fit and charges them, serving callers in order. More
// than Capacity pass once the limits are at rest, and leave a debt.
//
// If the turn would come after the deadline of ctx, it fails at once with an error that
// matches [context.DeadlineExceeded]. Other errors are that of ctx, and [ErrClosed].
func (l *Limiter) Wait(ctx context.Context, n int) error {
	if l.textbook {
		return errTextbookWaits
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiters.waitFor(ctx, func() *credit.Set { return &l.source.All }, n)
}

// Next says how long it is until AllowN(n) would succeed, if nobody else comes
// first. It is [Never] if AllowN always refuses n, and after Close.
func (l *Limiter) Next(n int) time.Duration { return l.next(l.clock.now(), n) }

// NextAt is Next, counted from time t.
func (l *Limiter) NextAt(t time.Time, n int) time.Duration {
	return l.next(l.clock.instantOf(t), n)
}

func (l *Limiter) next(now instant, n int) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := limit.InAll(int64(n))
	if n < 0 || l.waiters.closed || l.source.All.Oversize(c) {
		return Never
	}
	wait := l.waiters.next(context.Background(), &l.source.All, c, now)
	if wait == 0 && l.waiters.len > 0 {
		// AllowN refuses while a stream waits, though the forecast cannot see it.
		return algorithm.StepTime
	}
	return wait
}

// Capacity is the most that fits at once: the least burst or count of the limits.
func (l *Limiter) Capacity() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.source.All.Capacity()
}

// Remaining is how much fits now.
func (l *Limiter) Remaining() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiters.closed {
		return 0
	}
	l.source.All.Reread(context.Background())
	now := l.clock.now()
	return limit.Least(l.source.All.Estimate(now).Room(algorithm.NoWait, now, now))
}

// Update replaces the limits and wakes those who wait. The algorithm and burst
// that were chosen stay, unless the new limit names its own. A bucket keeps its
// credit, up to the new burst, and a window that keeps its period keeps its count.
// Otherwise the new limit takes over what was spent, up to its own capacity.
func (l *Limiter) Update(limits ...Limit) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	filled := l.settings.Fill(limits)
	if err := checkOneMeasure(filled); err != nil {
		return err
	}
	if err := l.source.UpdateAll(filled); err != nil {
		return err
	}
	l.settings.Remember(filled)
	l.paceStreams(filled)
	l.changed()
	return nil
}

// Reset returns to the starting state, full or empty.
func (l *Limiter) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.source.Reset()
	l.streamPace.Refill()
	l.changed()
}

// Close refuses everything from now on, and ends each Wait with [ErrClosed].
// A Limiter that is not shared and that nobody waits on holds nothing, and need not be closed.
func (l *Limiter) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters.closed = true
	l.changed()
	l.source.Close()
	return nil
}

func (l *Limiter) changed() {
	l.notBefore.Store(0)
	l.waiters.wake()
}
