package shaper

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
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
	notBefore  atomic.Int64
	remembers  bool // whether notBefore is ever set
	gate       gate
	limits     limitSet
	line       *line
	settings   limit.Settings
	textbook   bool
	streamPace algorithm.Set // see [Limiter.paceStreams]
}

// NewLimiter returns a Limiter for limit and for any more limits among the
// options. A limit that names no algorithm is a [TokenBucket] or, if its period
// is a minute or more, a [RollingWindow]. To space calls evenly, name [LeakyBucket].
func NewLimiter(limit Limit, options ...Option) (*Limiter, error) {
	config, err := configure(limit, options)
	if err != nil {
		return nil, err
	}
	return NewLimiterFrom(config)
}

// NewLimiterFrom is [NewLimiter] for a Config.
func NewLimiterFrom(config Config) (*Limiter, error) {
	if config.MaxKeys != 0 || len(config.LimitsFor) > 0 {
		return nil, errors.New("a Limiter has no keys: use NewKeyed")
	}
	if err := config.validateForLimiter(); err != nil {
		return nil, err
	}
	l := newLimiter(config)
	limits, err := openLimits(&l.gate, &config, l.line.sleeper.Wake)
	if err != nil {
		return nil, err
	}
	l.limits = limits
	// Only an exact, local limit can say how long its refusal holds.
	l.remembers = config.Sharing.Store == nil && !config.Textbook
	l.paceStreams(config.filled())
	return l, nil
}

func newLimiter(config Config) *Limiter {
	l := &Limiter{settings: config.settings(), textbook: config.Textbook}
	l.gate.clock = newClock()
	l.line = newLine(&l.gate)
	l.streamPace = algorithm.NewSet(algorithm.NewRules(nil, false))
	return l
}

// Allow reports whether one unit may pass now, and charges it if so.
func (l *Limiter) Allow() bool { return l.allow(l.gate.clock.now(), 1) }

// AllowN is Allow for n at once. It refuses more than Capacity, except under a
// leaky bucket, and refuses while others Wait.
func (l *Limiter) AllowN(n int) bool { return l.allow(l.gate.clock.now(), n) }

// AllowAt is AllowN at time t. A time before one already seen counts as that
// one, and any time before 1970 as the start of that year. A shared Limiter
// goes by its store's clock instead.
func (l *Limiter) AllowAt(t time.Time, n int) bool { return l.allow(l.gate.clock.instantOf(t), n) }

func (l *Limiter) allow(now instant, n int) bool {
	notBefore := instant(l.notBefore.Load())
	if n < 0 || n > 0 && now < notBefore {
		return false
	}
	c := limit.InAll(int64(n))
	l.gate.Lock()
	if notBefore != 0 {
		l.notBefore.Store(0)
	}
	if l.line.waiters == 0 {
		now = l.limits.Prepare(c, now)
	}
	open := !l.gate.closed && l.line.waiters == 0
	ok := open && algorithm.Admit(l.limits.Current(), c, algorithm.NoWait, now, now) <= now
	if !ok && open && n == 1 && l.remembers {
		l.notBefore.Store(int64(l.limits.Due(c, algorithm.Wait, now, now)))
	}
	l.gate.Unlock()
	return ok
}

var errTextbookWaits = errors.New("the textbook rules cannot wait: use Allow")

// Wait blocks until n fit and charges them, serving callers in order. More
// than Capacity pass once the limits are at rest, and leave a debt.
//
// If the turn would come after the deadline of ctx, it fails at once with a
// [*DeadlineError]. Other errors are that of ctx, and [ErrClosed].
func (l *Limiter) Wait(ctx context.Context, n int) error {
	if l.textbook {
		return errTextbookWaits
	}
	l.gate.Lock()
	defer l.gate.Unlock()
	return l.line.waitFor(ctx, l.limits, n)
}

// Next says how long it is until AllowN(n) would succeed, if nobody else comes
// first. It is [Never] if AllowN always refuses n, and after Close.
func (l *Limiter) Next(n int) time.Duration { return l.next(l.gate.clock.now(), n) }

// NextAt is Next, counted from time t.
func (l *Limiter) NextAt(t time.Time, n int) time.Duration {
	return l.next(l.gate.clock.instantOf(t), n)
}

func (l *Limiter) next(now instant, n int) time.Duration {
	l.gate.Lock()
	defer l.gate.Unlock()
	c := limit.InAll(int64(n))
	if n < 0 || l.gate.closed || l.limits.Rules().Oversize(c) {
		return Never
	}
	wait := l.line.next(l.limits, c, now)
	if wait == 0 && l.line.waiters > 0 {
		// AllowN refuses while a stream waits, though the forecast cannot see it.
		return algorithm.StepTime
	}
	return wait
}

// Limits returns the limits in force, with every default written out.
func (l *Limiter) Limits() []Limit {
	l.gate.Lock()
	defer l.gate.Unlock()
	return inForce(l.limits.Rules())
}

func inForce(rules *algorithm.Rules) []Limit {
	if len(rules.List) == 0 {
		return []Limit{Unlimited()}
	}
	return slices.DeleteFunc(slices.Clone(rules.Limits), Limit.IsUnlimited)
}

// Capacity is the most that fits at once: the least burst or count of the limits.
func (l *Limiter) Capacity() int64 {
	l.gate.Lock()
	defer l.gate.Unlock()
	return limit.Least(l.limits.Rules().Capacity())
}

// Remaining is how much fits now.
func (l *Limiter) Remaining() int64 {
	l.gate.Lock()
	defer l.gate.Unlock()
	if l.gate.closed {
		return 0
	}
	snapshot := l.limits.Snapshot()
	now := l.gate.Now()
	return limit.Least(snapshot.Room(algorithm.NoWait, now, now))
}

// Update replaces the limits and wakes those who wait. The algorithm and burst
// that were chosen stay, unless the new limit names its own. A window keeps its
// counts; a bucket keeps its level, capped at the new burst, or its debt.
func (l *Limiter) Update(limits ...Limit) error {
	l.gate.Lock()
	defer l.gate.Unlock()
	filled := l.settings.Fill(limits)
	if err := checkOneMeasure(filled); err != nil {
		return err
	}
	if err := l.limits.Update(filled, l.gate.Now()); err != nil {
		return err
	}
	l.settings.Remember(filled)
	l.paceStreams(filled)
	l.changed()
	return nil
}

// Reset returns to the starting state, full or empty.
func (l *Limiter) Reset() {
	l.gate.Lock()
	defer l.gate.Unlock()
	l.limits.Reset(l.gate.Now())
	l.streamPace.Refill()
	l.changed()
}

// Close refuses everything from now on, and ends each Wait with [ErrClosed].
// A Limiter that is not shared and that nobody waits on holds nothing, and need not be closed.
func (l *Limiter) Close() error {
	l.gate.Lock()
	defer l.gate.Unlock()
	l.gate.closed = true
	l.changed()
	l.limits.Close()
	return nil
}

func (l *Limiter) changed() {
	l.notBefore.Store(0)
	l.line.wake()
}
