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

// The functions of this file make one visit to a store, for a process that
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
// While cost does not fit, patience is asked how much longer to wait, and Take
// gives up at once if the turn is further off. The default algorithm is a
// rolling window, but with config.Block a leaky bucket for a period under a minute.
func Take(ctx context.Context, config Config, cost Cost, patience func(Quota) time.Duration) (quota Quota, taken bool, err error) {
	if limit.Least(cost) < 0 {
		return quota, false, errors.New("cannot take a negative number")
	}
	err = visit(config, func(v *visitor) error {
		// Asking first keeps a short patience from refusing a turn that is free.
		now := v.set.Fetch(cost, v.gate.Now())
		taken = algorithm.Admit(v.set, cost, algorithm.NoWait, now, now) <= now
		for !taken && v.set.Err() == nil && ctx.Err() == nil {
			quota = v.set.Quota(cost)
			left := patience(quota)
			if left <= 0 || quota.Next > left {
				return nil
			}
			now = v.gate.Now()
			due := algorithm.Admit(v.set, cost, algorithm.Wait, now, now)
			if taken = due <= now; !taken {
				v.sleep(ctx, min(due-now, left))
			}
		}
		if taken {
			return nil
		}
		return errors.Join(v.set.Err(), ctx.Err())
	})
	return quota, taken, err
}

// Peek says how the limits that config shares stand for cost, and changes nothing.
func Peek(ctx context.Context, config Config, cost Cost) (quota Quota, err error) {
	err = visit(config, func(v *visitor) error {
		set, err := v.set.Reread(ctx)
		quota = set.Quota(cost)
		return err
	})
	return quota, err
}

// Refill returns the limits that config shares to their starting state, and
// lifts a hold. With no Sharing.Key it also refills every key. The limits of
// config, if it has any, replace the store's for every process.
func Refill(config Config) error {
	return visit(config, func(v *visitor) error { return v.set.Refill() })
}

// Hold lets nothing pass the limits that config shares for d, as a server's
// Retry-After asks. With no Sharing.Key it also holds every key. It never
// shortens an earlier hold.
func Hold(config Config, d time.Duration) error {
	return visit(config, func(v *visitor) error { return v.set.Hold(max(d, 0)) })
}

type visitor struct {
	gate  gate
	set   *lease.Set
	woken chan struct{}
}

func visit(c Config, do func(*visitor) error) error {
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
	v := &visitor{woken: make(chan struct{}, 1)}
	v.gate.clock = newClock()
	v.gate.Lock()
	defer v.gate.Unlock()
	client := lease.NewClient(config, lease.Owner{Lock: &v.gate, Now: v.gate.Now, Changed: v.wake})
	defer client.Close()
	v.set = client.Main()
	if c.Sharing.Key != "" {
		v.set = client.OnlyKey(c.Sharing.Key, proposal)
	}
	v.set.Wake = v.wake
	return do(v)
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

func (v *visitor) wake() {
	select {
	case v.woken <- struct{}{}:
	default:
	}
}

func (v *visitor) sleep(ctx context.Context, d time.Duration) {
	v.gate.Unlock()
	defer v.gate.Lock()
	select {
	case <-v.woken:
	case <-time.After(d):
	case <-ctx.Done():
	}
}
