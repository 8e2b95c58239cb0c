package shaper

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrClosed is returned to those who wait on a closed [Limiter].
var ErrClosed = errors.New("the limiter is closed")

// A gate is what a Limiter and a Shaper share: a set of limits behind a lock,
// a clock, and the way of waiting.
//
// Waiters stand in line and only the first sleeps. Nothing is charged until it
// can pass, so a cancelled wait has nothing to give back and a new rate
// applies at once.
type gate struct {
	mu     sync.Mutex
	clock  clock
	limits set
	closed bool
	paused bool

	waiters int
	turn    chan struct{} // held by the first in line; channels serve in order
	sleeper sleeper
	naps    bool // see nap

	// The last waiter could have passed at due, and was let go at left.
	due, left instant
}

func (g *gate) init() {
	g.clock, g.turn, g.sleeper = newClock(), make(chan struct{}, 1), newSleeper()
}

// await calls admit until it returns an instant that has come, sleeping until
// each one that has not. The lock is held, except while waiting.
func (g *gate) await(ctx context.Context, admit func(from, now instant) instant) error {
	now := g.clock.now()
	from := now
	if now-g.left <= catchUp {
		// A caller that comes straight back is as late as we made it.
		from -= g.left - g.due
	}
	inLine := false
	defer func() {
		if inLine {
			g.leaveLine()
		}
	}()
	for ; ; now = g.clock.now() {
		if g.closed {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		due := never
		if !g.paused && (inLine || g.waiters == 0) {
			due = admit(max(from, now-catchUp), now)
		}
		switch {
		case due <= now:
			g.due, g.left = due, now
			return nil
		case inLine:
			if !g.nap(due - now) {
				g.sleep(ctx, due-now)
			}
			from = min(due, g.clock.now())
		default:
			inLine = g.joinLine(ctx)
		}
	}
}

// joinLine waits to be first, and reports false if ctx ends before that.
func (g *gate) joinLine(ctx context.Context) (first bool) {
	g.waiters++
	g.mu.Unlock()
	select {
	case g.turn <- struct{}{}:
		first = true
	case <-ctx.Done():
	}
	g.mu.Lock()
	if !first {
		g.waiters--
	}
	return first
}

func (g *gate) leaveLine() {
	g.sleeper.rest()
	g.waiters--
	<-g.turn
}

func (g *gate) sleep(ctx context.Context, d time.Duration) {
	g.mu.Unlock()
	defer g.mu.Lock()
	g.sleeper.sleep(ctx, d)
}

// nap sleeps out the gap between two steps of a stream on the caller's own
// thread, if it can. At a thousand gaps a second, waking the runtime's threads
// for each would cost more than moving the data.
func (g *gate) nap(d time.Duration) bool {
	if !g.naps || d > pace {
		return false
	}
	before := g.clock.now()
	g.mu.Unlock()
	sleepThread(d)
	g.mu.Lock()
	g.naps = g.clock.now() > before // a test's clock stands still
	return g.naps
}
