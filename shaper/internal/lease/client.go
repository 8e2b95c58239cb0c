package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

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
	// Fallback stands in for Limits while the store is away, and KeyFallback for
	// each key's. If a fallback is nil, nothing passes meanwhile. If KeyFallback
	// is empty, each key's own limits stand in.
	Fallback, KeyFallback limit.List
	StartEmpty            bool
	MaxKeys               int

	// These are described at shaper.Sharing, and called without the lock.
	Accept  func([]limit.Limit) error
	Notify  func(error)
	Adopted func([]limit.Limit)
}

// An Owner is the limiter that a Client works for. Its lock guards the Client
// and its sets, and is held in every call to them and from them.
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
	config Config
	owner  Owner
	main   *Set
	keys   keyCache

	queue   []*waitingBatch
	current chan struct{} // closed when the batch under way is over; nil if there is none
	refresh bool          // the next batch reads the main ledger
	buffers buffers
	spare   []*task // finished tasks for reuse, which saves a third of the garbage

	clock     storeClock
	offset    time.Duration // the store's clock, less the owner's
	roundTrip time.Duration
	mainSeen  instant // when the main ledger was last read or written
	err       error   // of the last batch
	started   instant
	closed    bool
	closeDone chan struct{} // closed when Close has handed back what it can; nil before Close

	upkeep
	scratch ledger // a copy for [Set.view], as asking a limit moves its time on
}

// A waitingBatch is tasks that will go to the store together.
type waitingBatch struct {
	tasks []*task
	done  chan struct{} // closed when their results are in
}

// NewClient returns a client that has not yet been to the store.
func NewClient(config Config, owner Owner) *Client {
	c := &Client{config: config, owner: owner}
	c.main = c.newSet(store.Main, config.Limits)
	c.main.takesTicket = true
	c.main.charged = config.Limits != nil
	c.started = owner.Now()
	c.keys.joins = config.KeyLimits
	c.keys.sets = map[string]*Set{}
	return c
}

// Join settles the limits with the store now. A store that is merely away is no
// error: it is joined when it comes back.
func (s *Set) Join() error {
	c := s.client
	s.enqueue()
	b, done := c.takeQueue()
	err := c.exchange(b)
	if errors.Is(err, store.ErrUnusable) {
		c.closed = true
		return err
	}
	c.finish(b, err, done)
	return nil
}

// Main returns the limits on all units.
func (c *Client) Main() *Set { return c.main }

// Err returns the reason why the store is not working, or nil.
func (c *Client) Err() error { return c.err }

// Term is the time that a lease is sized for. It is long enough that the
// round trips take a small part of it.
func (c *Client) Term() time.Duration { return min(max(10*c.roundTrip, shortestTerm), longestTerm) }

// stale reports whether the main ledger may have news that we have missed.
func (c *Client) stale(now instant) bool { return c.mainSeen == 0 || now >= c.mainSeen+poll }

// RefreshIfStale reads the main ledger if it is stale, and returns the time then. That
// tells which keys are still known to be spent, in one round trip for them all.
func (c *Client) RefreshIfStale(now instant) instant {
	if !c.stale(now) || c.err != nil || c.closed {
		return now
	}
	return c.await(c.refreshMain())
}

// start sends the queue to the store in the background, after any batch under way.
func (c *Client) start() {
	if c.current != nil {
		return
	}
	c.current = c.queue[0].done
	go func() {
		c.owner.Lock.Lock()
		defer c.owner.Lock.Unlock()
		for len(c.queue) > 0 {
			b, done := c.takeQueue()
			c.finish(b, c.exchange(b), done)
		}
		c.current = nil
	}()
}

func (c *Client) spareTask() *task {
	n := len(c.spare)
	if n == 0 {
		return new(task)
	}
	t := c.spare[n-1]
	c.spare = c.spare[:n-1]
	return t
}

// refreshMain has the main ledger read, and returns what to wait on for that.
func (c *Client) refreshMain() <-chan struct{} {
	c.refresh = true
	done := c.batchFor(c.main).done
	c.start()
	return done
}

// batchFor returns the batch that a task of s joins. The main set does not wait behind keys.
func (c *Client) batchFor(s *Set) *waitingBatch {
	switch n := len(c.queue); {
	case n > 0 && s == c.main:
		return c.queue[0]
	case n > 0 && len(c.queue[n-1].tasks) < maxBatch:
		return c.queue[n-1]
	}
	b := &waitingBatch{done: make(chan struct{})}
	c.queue = append(c.queue, b)
	return b
}

func (c *Client) takeQueue() (b *batch, done chan struct{}) {
	now := c.owner.Now()
	failed := c.err != nil
	b = &batch{config: &c.config, clock: c.clock, outdated: failed || c.stale(now), afterFailure: failed, probe: failed}
	next := c.queue[0]
	c.queue = slices.Delete(c.queue, 0, 1)
	b.keys = next.tasks[:0]
	b.buffers = c.buffers
	for _, t := range next.tasks {
		t.set.prepare(t)
		if t.set == c.main {
			b.main = t
		} else {
			b.keys = append(b.keys, t)
		}
	}
	if b.main == nil {
		b.main = &task{set: c.main}
		c.main.prepare(b.main)
		// It is read when halfway to stale, so that busy keys never wait for it.
		if b.skipsMain = !b.outdated && !c.refresh && now < c.mainSeen+poll/2; b.skipsMain {
			b.main.result = *b.main.known
			b.main.done = true
		}
	}
	b.main.joinKeys = c.keys.joins
	c.refresh = false
	if c.current != nil {
		c.current = next.done
	}
	return b, next.done
}

func (c *Client) exchange(b *batch) (err error) {
	c.unlocked(func() { err = b.run(context.Background()) })
	return err
}

func (c *Client) unlocked(do func()) {
	c.owner.Lock.Unlock()
	defer c.owner.Lock.Lock()
	do()
}

// await waits for a batch, and returns the time then.
func (c *Client) await(done <-chan struct{}) instant {
	c.owner.Lock.Unlock()
	<-done
	c.owner.Lock.Lock()
	return c.owner.Now()
}

// awaitContext waits for a batch, or for ctx to end.
func (c *Client) awaitContext(ctx context.Context, done <-chan struct{}) (err error) {
	c.unlocked(func() {
		select {
		case <-done:
		case <-ctx.Done():
			err = ctx.Err()
		}
	})
	return err
}

// CloseContext hands back leases and places in the line, unless the store is slow to take them.
// A second call waits for the first, as its caller may go on to close the store, or to exit.
func (c *Client) CloseContext(ctx context.Context) {
	if c.closeDone != nil {
		c.await(c.closeDone)
	}
	if c.closed {
		return
	}
	c.closed = true
	c.closeDone = make(chan struct{})
	defer close(c.closeDone)
	c.stopUpkeep()
	giveUp := time.NewTimer(closeGrace)
	defer giveUp.Stop()
	for expired := false; !expired; {
		if c.current == nil && (c.err != nil || !c.handBackAll()) {
			return
		}
		done := c.current
		c.unlocked(func() {
			select {
			case <-done:
			case <-ctx.Done():
				expired = true
			case <-giveUp.C:
				expired = true
			}
		})
	}
}
