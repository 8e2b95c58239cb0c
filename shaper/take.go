package shaper

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// The functions of this file each open and close a client of a store, for a process that
// keeps no limiter. They use the limits of config.Sharing.Key if that is set,
// and the store's if config has none. A store that is away is an error.

// A Quota is how shared limits stand for a cost. It has these fields:
//
//	Limits    []Limit       // in force, with every default written out
//	Capacity  Cost          // the most that fits at once
//	Remaining Cost          // how much fits now
//	Next      time.Duration // until the cost fits, if nothing else passes first
//	Line      time.Duration // about how much longer those who already wait will take
//	Held      bool          // a Hold is in force
type Quota = lease.Quota

// ErrNoLimit matches the error for a store that holds no limit, when none was given.
var ErrNoLimit = lease.ErrNoLimit

// Take charges cost to the limits that config shares, and reports whether it
// did. A refusal spends nothing, and comes with the quota.
//
// While cost does not fit, maxWait is asked how much longer to wait, and Take
// gives up at once if the turn is further off. The default algorithm is a
// rolling window, but with config.Block a leaky bucket for a period under a minute.
// A nil maxWait does not wait.
func Take(ctx context.Context, config Config, cost Cost, maxWait func(Quota) time.Duration) (quota Quota, taken bool, err error) {
	if limit.Least(cost) < 0 {
		return quota, false, errors.New("cannot take a negative number")
	}
	err = withStore(ctx, config, func(set *lease.Set, waiters *waitList) error {
		// Asking first keeps a short maxWait from refusing a turn that is free.
		now := set.Fetch(ctx, cost, waiters.clock.now())
		if taken = ctx.Err() == nil && algorithm.Admit(set, cost, algorithm.NoWait, now, now) <= now; taken {
			return nil
		}
		err := waiters.wait(ctx, func(_, now instant) instant {
			if set.Err() != nil {
				return now
			}
			var left time.Duration
			if quota = set.Quota(cost); maxWait != nil {
				left = maxWait(quota)
			}
			if left <= 0 || quota.Next > left {
				return now
			}
			due := algorithm.Admit(set, cost, algorithm.Wait, now, now)
			taken = due <= now
			return min(due, arith.Add(now, left))
		})
		if taken {
			return nil
		}
		return errors.Join(set.Err(), err)
	})
	return quota, taken, err
}

// Peek says how the limits that config shares stand for cost, and changes nothing.
func Peek(ctx context.Context, config Config, cost Cost) (quota Quota, err error) {
	err = withStore(ctx, config, func(set *lease.Set, _ *waitList) error {
		err := set.Reread(ctx)
		quota = set.Quota(cost)
		return err
	})
	return quota, err
}

// Refill returns the limits that config shares to their starting state, and
// lifts a hold. With no Sharing.Key it also refills every key. The limits of
// config, if it has any, replace the store's for every process: those on all units
// or, if the store has none, those of each key.
func Refill(config Config) error {
	ctx := context.Background()
	return withStore(ctx, config, func(set *lease.Set, _ *waitList) error { return set.Refill(ctx) })
}

// Hold lets nothing pass the limits that config shares for d, as a server's
// Retry-After asks. With no Sharing.Key it also holds every key. It never
// shortens an earlier hold.
func Hold(config Config, d time.Duration) error {
	ctx := context.Background()
	return withStore(ctx, config, func(set *lease.Set, _ *waitList) error { return set.Hold(ctx, max(d, 0)) })
}

// withStore opens the limits that c shares, for the length of do.
func withStore(ctx context.Context, c Config, do func(*lease.Set, *waitList) error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.Sharing.Store == nil:
		return errors.New("no store given")
	case c.Textbook || c.CallerClock:
		return errSharedClock
	case slices.ContainsFunc(c.Limits, func(l Limit) bool { return l.Local }) || len(c.Sharing.Fallback) > 0:
		return errors.New("a local limit or a fallback needs a limiter that lasts: use NewLimiter")
	case len(c.Total) > 0 || len(c.LimitsFor) > 0 || c.MaxKeys != 0 || c.queues():
		return errors.New("totals, limits for some keys and queues are options of a Shaper")
	}
	config := c.leaseConfig()
	proposal, err := lease.Propose(c.filled(), func(list Limits) (Limits, error) { return resolveForTake(list, c.Block) })
	if err != nil {
		return err
	}
	if c.Sharing.Key == "" {
		config.Limits = proposal
	}
	var mu sync.Mutex
	mu.Lock()
	defer mu.Unlock()
	waiters := newWaitList(&mu, newClock())
	client := lease.NewClient(config, lease.Owner{Lock: &mu, Now: waiters.clock.now, Changed: waiters.wake})
	defer closeClient(ctx, client)
	set := client.Main()
	if c.Sharing.Key != "" {
		set = client.OnlyKey(c.Sharing.Key, proposal)
	}
	set.Wake = waiters.wake
	return do(set, waiters)
}

// closeClient gives a store a moment to take back a booking, even if ctx has ended.
func closeClient(ctx context.Context, client *lease.Client) {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 20*time.Millisecond)
		defer cancel()
	}
	client.Close(ctx)
}

// resolveForTake prefers a rolling window, which is what an API's "5 per minute"
// asks for. But callers that wait on a short one would all go as it opens, and
// the least jitter would put two such bunches in one of the server's periods.
func resolveForTake(list Limits, waits bool) (Limits, error) {
	preferred := slices.Clone(list)
	for i, l := range list {
		if spaced := waits && l.Period < time.Minute; !spaced && !l.IsUnlimited() && limit.Named(l) == 0 {
			preferred[i].Algorithm = RollingWindow
		}
	}
	return limit.Resolve(preferred, waits, false)
}
