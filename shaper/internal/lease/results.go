package lease

import (
	"errors"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

// finish gives the sets their results, and tells the owner and the user what is new.
func (c *Client) finish(b *batch, err error, done chan struct{}) {
	now, was := c.owner.Now(), c.err
	c.err = err
	c.buffers = b.buffers
	var adopted []limit.List
	changed := (err == nil) != (was == nil)
	if err == nil {
		c.noteClock(b, now)
		var news bool
		adopted, news = c.noteMain(b, now)
		changed = changed || news
	}
	b.main.set.receive(b.main, err, now)
	for _, t := range b.keys {
		if err == nil && t.set.alone {
			changed = changed || !sameLimits(t.known.rules, t.result.rules)
			if t.adopts() {
				adopted = append(adopted, t.result.rules.Limits)
			}
		}
		t.set.receive(t, err, now)
		if t.edit == nil && len(c.spare) < maxBatch { // whoever edits still reads the task
			c.spare = append(c.spare, t)
		}
	}
	if err == nil && (b.main.lost || was != nil) {
		c.restoreKeys(now)
	}
	if changed {
		c.owner.Changed()
	}
	c.tellUser(was, adopted)
	c.planUpkeep(now)
	close(done) // only now, as whoever waits for the batch may go on to exit
}

// tellUser reports a change of the store's health since was, and the limits that were adopted.
func (c *Client) tellUser(was error, adopted []limit.List) {
	err := c.err
	differs := (err == nil) != (was == nil) || errors.Is(err, store.ErrUnusable) != errors.Is(was, store.ErrUnusable)
	if differs && c.config.Notify != nil && !c.closed {
		c.unlocked(func() { c.config.Notify(err) })
	}
	for _, limits := range adopted {
		if c.config.Adopted != nil {
			c.unlocked(func() { c.config.Adopted(slices.Clone(limits)) })
		}
	}
}

func (c *Client) noteClock(b *batch, now instant) {
	c.clock = b.clock
	c.offset = b.clock.now() - now
	// One slow round trip says more about our scheduler than about the store,
	// so the estimate rises by an eighth at most.
	if c.roundTrip > 0 {
		b.roundTrip = min(b.roundTrip, c.roundTrip+c.roundTrip/8+time.Microsecond)
	}
	c.roundTrip = b.roundTrip
}

// noteMain returns the limits that another process has chosen for us, and
// whether the main ledger has any news.
func (c *Client) noteMain(b *batch, now instant) (adopted []limit.List, news bool) {
	t := b.main
	before, after := &t.known.ledger, &t.result.ledger
	if !b.skipsMain {
		c.mainSeen = now
	}
	if t.charges && t.adopts() {
		adopted = append(adopted, after.rules.Limits)
	}
	if c.config.KeyLimits != nil && after.keys != nil {
		differs := before.keys == nil || !sameLimits(before.keys.rules, after.keys.rules)
		if t.keysOverruled || differs && t.joinKeys == nil && !t.byUser {
			adopted = append(adopted, after.keys.rules.Limits)
		}
	}
	if t.joinKeys == c.keys.joins {
		c.keys.joins = nil
	}
	keysChanged := after.keys != nil && (before.keys == nil || before.keys.agreed != after.keys.agreed)
	if news = keysChanged || t.lost || before.agreed != after.agreed || !sameLimits(before.rules, after.rules); news {
		c.keys.epoch++
	}
	return adopted, news
}

func sameLimits(a, b *rules) bool { return a == b || slices.Equal(a.Limits, b.Limits) }
