package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

// health says whether the store is working. It is away from when a batch fails
// or a round trip is late, until a batch succeeds.
type health struct {
	err     error
	failed  []*Set // those of the batch with which the outage began
	joining bool   // Join will return the error of an unusable store

	fallback *algorithm.Rules // nil if there is none

	lastTrip time.Duration // the quickest round trip of the latest batch
	overdue  bool          // a round trip of the current batch was late
	late     chan struct{} // closed to let go of those who wait for a batch, and then replaced

	telling sync.Mutex // keeps the user's notices in order
}

// Err returns the reason why the store is not working, or nil.
func (c *Client) Err() error { return c.err }

// Err is [Client.Err].
func (s *Set) Err() error { return s.client.err }

// patience is how long a round trip may take before it is late, and the fallback
// takes over. With none, giving up before the store fails would only drop units.
func (c *Client) patience() time.Duration {
	const least = 90 * time.Millisecond // so that no unit waits over 100 ms
	switch {
	case c.fallback == nil:
		return algorithm.Never
	case c.mainSeen == 0:
		return storeTimeout / 2 // until it has answered once, a far store looks like a silent one
	}
	return max(least, 4*c.lastTrip)
}

// noteLate counts the store as away, unless the late round trip has ended by now.
// The batch goes on, and may yet bring the store back.
func (c *Client) noteLate(trip context.Context) {
	c.owner.Lock.Lock()
	defer c.owner.Lock.Unlock()
	if trip.Err() != nil {
		return
	}
	defer close(c.late)
	c.late, c.overdue = make(chan struct{}), true
	if c.err == nil {
		c.err = fmt.Errorf("%v: no answer within %v", c.config.Store, c.current.patience.Round(time.Millisecond))
		c.owner.Changed()
		c.tellUser(nil, nil)
	}
}

// await waits until b is over, the store is late or ctx ends.
func (c *Client) await(ctx context.Context, b *batch) error {
	if late := c.late; !c.overdue {
		c.unlocked(func() {
			select {
			case <-b.done:
			case <-late:
			case <-ctx.Done():
			}
		})
	}
	return cmp.Or(c.err, ctx.Err())
}

func (c *Client) noteHealth(b *batch, err error) {
	c.err = err
	switch {
	case err == nil:
		c.failed, c.lastTrip = nil, b.roundTrip
		if c.overdue && !c.closed {
			c.readMain() // to learn whether the store is always this slow
		}
	case errors.Is(err, store.ErrUnusable):
		c.failed = nil // one damaged key must not keep the others out
	case c.failed == nil:
		c.failed = []*Set{c.main}
		for _, t := range b.keys {
			c.failed = append(c.failed, t.set)
		}
	}
	c.overdue = false
}

// retryFailed adds the sets that failed to the next batch. If one shard of a
// cluster is dead, the main ledger alone would have the store seem to be back.
func (c *Client) retryFailed() {
	for _, s := range c.failed {
		if s.task == nil {
			s.enqueue()
		}
	}
}

// tellUser reports a change of the store's health since was, and the limits that were adopted.
func (c *Client) tellUser(was error, adopted []limit.List) {
	err := c.err
	unusable := errors.Is(err, store.ErrUnusable)
	differs := (err == nil) != (was == nil) || unusable != errors.Is(was, store.ErrUnusable)
	silent := c.config.Notify == nil || c.closed || unusable && c.joining
	if differs && !silent {
		c.telling.Lock()
		c.unlocked(func() {
			defer c.telling.Unlock()
			c.config.Notify(err)
		})
	}
	for _, limits := range adopted {
		if c.config.Adopted != nil {
			c.unlocked(func() { c.config.Adopted(slices.Clone(limits)) })
		}
	}
}
