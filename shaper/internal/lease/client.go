package lease

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
	"github.com/throttle/throttle/shaper/store"
)

const (
	// poll is how long a process goes by what it has seen of the main ledger,
	// or by a failure of the store.
	poll = 250 * time.Millisecond

	// A term is the time that a lease is sized for. A lease stays good for two
	// terms, so a unit may leave that long after the store has counted it.
	shortestTerm = 5 * time.Millisecond
	longestTerm  = time.Second

	// maxBatch bounds a batch's keys, so that it is over well within storeTimeout
	// and its leases are used before they close.
	maxBatch = 1024

	// closeGrace bounds how long Close tries to hand back credit.
	closeGrace = 500 * time.Millisecond
)

// Config is what a process brings to a store.
type Config struct {
	Store store.Store
	// Limits are those on all units, and KeyLimits those on each key. Either is
	// nil if the process does not share them.
	Limits, KeyLimits *Proposal
	// Fallback stands in for Limits while the store is away or, if there are
	// none, for KeyLimits. If it is empty, nothing passes meanwhile.
	Fallback   limit.List
	StartEmpty bool
	MaxKeys    int

	// These are described at shaper.Sharing, and called without the lock.
	Accept  func([]limit.Limit) error
	Notify  func(error)
	Adopted func([]limit.Limit)
}

// An Owner is the limiter that a Client works for. Its lock guards the Client
// and its sets, and is held in every call to them and from them. A call that
// waits for the store lets go of it meanwhile.
type Owner struct {
	Lock sync.Locker
	Now  func() instant
	// Changed is told that there are new limits, that the store has failed or is
	// back, or that there is other news for every key. Whatever waits should be
	// judged anew.
	Changed func()
}

// A Client is a process's link to a store. It has one batch under way at a
// time, and the work that comes up meanwhile forms the next.
type Client struct {
	config  Config
	owner   Owner
	main    *Set
	keys    keyCache
	started instant
	closed  bool

	queue   []*batch
	current *batch // under way, or about to be
	buffers buffers
	spare   []*task // finished tasks for reuse, which saves a third of the garbage
	scratch view    // spares a question an allocation

	clock     storeClock
	offset    time.Duration // the store's clock, less the owner's
	roundTrip time.Duration
	mainSeen  instant // when the main ledger was last read or written; 0 for never

	health
	upkeep
}

// NewClient returns a client that has not yet been to the store.
func NewClient(config Config, owner Owner) *Client {
	c := &Client{config: config, owner: owner, started: owner.Now()}
	c.main = c.newSet(store.Main, config.Limits)
	c.keys = keyCache{sets: map[string]*Set{}, joins: config.KeyLimits}
	c.late = make(chan struct{})
	if len(config.Fallback) > 0 {
		c.fallback = algorithm.NewRules(config.Fallback, false)
	}
	return c
}

// Join settles the limits with the store now. A store that is merely away is no
// error: it is joined when it comes back.
func (s *Set) Join() error {
	c := s.client
	c.joining = true
	err := c.await(context.Background(), s.enqueue().batch)
	c.joining = false
	if !errors.Is(err, store.ErrUnusable) {
		return nil
	}
	c.closed = true
	c.stopUpkeep()
	return err
}

// Main returns the limits on all units.
func (c *Client) Main() *Set { return c.main }

// Term is the time that a lease is sized for. It is long enough that the
// round trips take a small part of it.
func (c *Client) Term() time.Duration { return min(max(10*c.roundTrip, shortestTerm), longestTerm) }

// stale reports whether the main ledger may have news that we have missed.
func (c *Client) stale(now instant) bool { return c.mainSeen == 0 || now >= c.mainSeen+poll }

// readMain has the main ledger read, as every batch does.
func (c *Client) readMain() *batch { return c.batchFor(c.main) }

// batchFor returns the batch that a task of s joins. Neither the main set nor a
// retry after a failure waits behind keys.
func (c *Client) batchFor(s *Set) *batch {
	switch n := len(c.queue); {
	case n > 0 && (s == c.main || c.err != nil):
		return c.queue[0]
	case n > 0 && len(c.queue[n-1].keys) < maxBatch:
		return c.queue[n-1]
	}
	return c.newBatch()
}

// newBatch queues a batch, and sees that it will be sent.
func (c *Client) newBatch() *batch {
	b := &batch{config: &c.config, onLate: c.noteLate, done: make(chan struct{})}
	c.queue = append(c.queue, b)
	if c.current == nil {
		c.current = b
		go c.sendQueue()
	}
	return b
}

func (c *Client) sendQueue() {
	c.owner.Lock.Lock()
	defer c.owner.Lock.Unlock()
	for len(c.queue) > 0 {
		c.retryFailed()
		b := c.queue[0]
		c.current, c.queue = b, slices.Delete(c.queue, 0, 1)
		c.prepare(b)
		var err error
		c.unlocked(func() { err = b.run() })
		c.finish(b, err)
	}
	c.current = nil
}

// prepare gives b the latest that the client knows.
func (c *Client) prepare(b *batch) {
	now := c.owner.Now()
	b.clock, b.buffers, b.patience = c.clock, c.buffers, c.patience()
	b.probes = c.err != nil
	b.afterFailure = b.probes
	b.outdated = b.probes || c.stale(now)
	if b.main == nil {
		b.main = &task{set: c.main, peeks: b.peeks}
	}
	b.main.prepare()
	b.main.joinsKeys = c.keys.joins
	for _, t := range b.keys {
		t.prepare()
	}
}

// finish gives the sets their results, and tells the owner and the user what is new.
func (c *Client) finish(b *batch, err error) {
	now, was := c.owner.Now(), c.err
	c.buffers = b.buffers
	c.noteHealth(b, err)
	var adopted []limit.List
	changed := (err == nil) != (was == nil)
	revisits := err == nil && b.concernsIdleKeys()
	if err == nil {
		c.noteClock(b, now)
		adopted = b.adopted()
		changed = c.noteNews(b, now) || changed
	}
	c.main.receive(b.main, err, now)
	for _, t := range b.keys {
		t.set.receive(t, err, now)
		if t.edit == nil && len(c.spare) < maxBatch { // whoever edits still reads the task
			c.spare = append(c.spare, t)
		}
	}
	if revisits {
		c.revisitKeys(now)
	}
	if changed {
		c.owner.Changed()
	}
	c.tellUser(was, adopted)
	c.planUpkeep(now)
	close(b.done) // only now, as whoever waits for the batch may go on to exit
}

func (c *Client) noteClock(b *batch, now instant) {
	c.clock = b.clock
	c.offset = b.clock.now() - now
	// One slow round trip says more about our scheduler than about the store,
	// so the estimate rises by an eighth at most.
	c.roundTrip = min(b.roundTrip, cmp.Or(c.roundTrip*9/8, b.roundTrip)+time.Microsecond)
}

// noteNews reports whether b has found a change that every set must heed.
func (c *Client) noteNews(b *batch, now instant) (news bool) {
	c.mainSeen = now
	c.keys.joins = nil
	before, after := b.main.known, &b.main.result
	keysChanged := after.keys != nil && (before.keys == nil || before.keys.agreed != after.keys.agreed)
	if keysChanged || b.main.lost || before.agreed != after.agreed || !before.rules.equal(after.rules) {
		c.keys.epoch++
		return true
	}
	return slices.ContainsFunc(b.keys, func(t *task) bool { return t.set.only && !t.known.rules.equal(t.result.rules) })
}

func (c *Client) unlocked(do func()) {
	c.owner.Lock.Unlock()
	defer c.owner.Lock.Lock()
	do()
}

// Close hands back leases and tickets, unless the store is slow to take them.
// A second call waits too, as its caller may go on to close the store, or to exit.
func (c *Client) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, closeGrace)
	defer cancel()
	c.closed = true
	c.stopUpkeep()
	for _, s := range append(c.lessees, c.main, cmp.Or(c.keys.only, c.main)) {
		s.settle()
	}
	for err := c.err; err == nil && c.current != nil; {
		err = c.await(ctx, c.current)
	}
}
