package shaper

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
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
func Take(ctx context.Context, config Config, cost Cost, maxWait func(Quota) time.Duration) (quota Quota, taken bool, err error) {
	if limit.Least(cost) < 0 {
		return quota, false, errors.New("cannot take a negative number")
	}
	err = withStore(config, func(o *oneShot) error {
		// Asking first keeps a short maxWait from refusing a turn that is free.
		now := o.set.Fetch(cost, o.gate.Now())
		taken = algorithm.Admit(o.set, cost, algorithm.NoWait, now, now) <= now
		for !taken && o.set.Err() == nil && ctx.Err() == nil {
			quota = o.set.Quota(cost)
			left := maxWait(quota)
			if left <= 0 || quota.Next > left {
				return nil
			}
			now = o.gate.Now()
			due := algorithm.Admit(o.set, cost, algorithm.Wait, now, now)
			if taken = due <= now; !taken {
				o.sleep(ctx, min(due-now, left))
			}
		}
		if taken {
			return nil
		}
		return errors.Join(o.set.Err(), ctx.Err())
	})
	return quota, taken, err
}

// Peek says how the limits that config shares stand for cost, and changes nothing.
func Peek(ctx context.Context, config Config, cost Cost) (quota Quota, err error) {
	err = withStore(config, func(o *oneShot) error {
		set, err := o.set.Reread(ctx)
		quota = set.Quota(cost)
		return err
	})
	return quota, err
}

// Refill returns the limits that config shares to their starting state, and
// lifts a hold. With no Sharing.Key it also refills every key. The limits of
// config, if it has any, replace the store's for every process.
func Refill(config Config) error {
	return withStore(config, func(o *oneShot) error { return o.set.Refill() })
}

// Hold lets nothing pass the limits that config shares for d, as a server's
// Retry-After asks. With no Sharing.Key it also holds every key. It never
// shortens an earlier hold.
func Hold(config Config, d time.Duration) error {
	return withStore(config, func(o *oneShot) error { return o.set.Hold(max(d, 0)) })
}

// A oneShot is a client that lasts for one call.
type oneShot struct {
	gate  gate
	set   *lease.Set
	woken chan struct{}
}

// withStore opens the limits that c shares, for the length of do.
func withStore(c Config, do func(*oneShot) error) error {
	switch {
	case slices.ContainsFunc(c.Limits, isLocal) || len(c.Sharing.Fallback) > 0:
		return errors.New("a local limit or a fallback needs a limiter that lasts: use NewLimiter")
	case len(c.Total) > 0 || len(c.LimitsFor) > 0 || c.MaxKeys != 0 || c.Queue != Cost{} || c.MaxDelay != 0 || c.Policy != Newest:
		return errors.New("totals, limits for some keys and queues are options of a Shaper")
	}
	config, err := c.leaseConfig(defaults{})
	if err != nil {
		return err
	}
	proposal, err := lease.Propose(c.filled(), func(list Limits) (Limits, error) { return resolveForTake(list, c.Block) })
	if err != nil {
		return err
	}
	if c.Sharing.Key == "" {
		config.Limits = proposal
	}
	o := &oneShot{woken: make(chan struct{}, 1)}
	o.gate.clock = newClock()
	o.gate.Lock()
	defer o.gate.Unlock()
	client := lease.NewClient(config, lease.Owner{Lock: &o.gate, Now: o.gate.Now, Changed: o.wake})
	defer client.Close()
	o.set = client.Main()
	if c.Sharing.Key != "" {
		o.set = client.OnlyKey(c.Sharing.Key, proposal)
	}
	o.set.Wake = o.wake
	return do(o)
}

// resolveForTake prefers a rolling window, which is what an API's "5 per minute"
// asks for. But callers that wait on a short one would all go as it opens, and
// the least jitter would put two such bunches in one of the server's periods.
func resolveForTake(list Limits, waits bool) (Limits, error) {
	preferred := slices.Clone(list)
	for i, l := range list {
		switch {
		case l.IsUnlimited() || limit.Named(l) != 0:
		case waits && l.Period < time.Minute && l.Period == list[list.Shortest(l.Measure)].Period:
			preferred[i].Algorithm = LeakyBucket
		default:
			preferred[i].Algorithm = RollingWindow
		}
	}
	return limit.Resolve(preferred, waits, false)
}

func (o *oneShot) wake() {
	select {
	case o.woken <- struct{}{}:
	default:
	}
}

func (o *oneShot) sleep(ctx context.Context, d time.Duration) {
	o.gate.Unlock()
	defer o.gate.Lock()
	select {
	case <-o.woken:
	case <-time.After(d):
	case <-ctx.Done():
	}
}
