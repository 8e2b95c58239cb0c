package lease

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// yieldLeases is how many full leases a set spaces out, to give others a turn,
// after it has seen another process take one.
const yieldLeases = 16

// A Set is one ledger's limits, as [algorithm.Limits]. It answers from its
// lease, and gets the next one from the store: in the background for a cost
// that waits, and through [Set.Fetch] for one that cannot.
//
// Its instants are the owner's, except in seen and in the lease.
type Set struct {
	// Wake, if set, is called when a batch has brought an answer to a cost that waits.
	Wake func()

	// These never change once the set is in use.
	client      *Client
	name        string    // of the record
	key         string    // for messages
	proposal    *Proposal // nil for a key that has the store's limits for keys
	alone       bool      // it is the one key that its process uses
	takesTicket bool      // it takes a place in the line when it waits

	seen      *record // changes only between batches, as a task may be reading it
	joined    bool
	charged   bool    // the main set only: this process goes by its limits
	synced    instant // when seen was current
	epoch     int     // the key cache's epoch then
	contested bool    // another process may have held a lease then

	lease    *lease
	granted  int // how many leases it has had
	claim    claim
	ticket   int64
	stall    stall
	yields   int // how many more full leases to space out
	fallback *algorithm.Set

	task   *task           // queued or under way
	done   <-chan struct{} // closed when task is over
	listed bool            // in the client's list of sets with something to hand back
	demand
}

var unknown = &record{ledger: emptyLedger()}

func (c *Client) newSet(name string, p *Proposal) *Set {
	return &Set{client: c, name: name, proposal: p, seen: unknown}
}

// Rules returns the limits in force.
func (s *Set) Rules() *algorithm.Rules { return s.rules().Rules }

func (s *Set) rules() *rules {
	c := s.client
	switch {
	case s.joined:
		return s.seen.rules
	case s.proposal != nil:
		return s.proposal.rules
	case s == c.main:
		return noRules
	}
	return c.keyRules()
}

// HasOwnLimits reports whether s is a key that does not go by the limits for all keys.
func (s *Set) HasOwnLimits() bool { return s.proposal != nil }

// Err is [Client.Err].
func (s *Set) Err() error { return s.client.err }

// Covers reports whether s can answer for c without the store.
func (s *Set) Covers(c cost, now instant) bool { return s.lease.covers(c, now) || s.client.err != nil }

// likelyRules are those that the store will have, unless another process has changed them.
func (s *Set) likelyRules(known *record) *rules {
	switch keys := s.client.config.KeyLimits; {
	case !known.rules.empty():
		return known.rules
	case s.proposal != nil:
		return s.proposal.rules
	case keys != nil:
		return keys.rules
	}
	return noRules
}

// activeFallback returns the set that decides while the store is away, if there is one.
func (s *Set) activeFallback(now instant) *algorithm.Set {
	c := s.client
	if c.err == nil {
		return nil
	}
	if s.fallback == nil {
		rules := c.fallbackRules(s)
		if rules == nil {
			return nil
		}
		set := algorithm.NewSet(rules)
		set.Reset(c.config.StartEmpty, min(now, c.started))
		s.fallback = &set
	}
	return s.fallback
}

// Due implements [algorithm.Limits].
func (s *Set) Due(c cost, m algorithm.Mode, from, now instant) instant {
	if fallback := s.activeFallback(now); fallback != nil {
		return fallback.Due(c, m, from, now)
	}
	switch {
	case s.lease.covers(c, now):
		return s.dueUnderLease(c, m, from, now)
	case m != algorithm.NoWait:
		return s.requestLease(c, m, from, now)
	case s.rules().Oversize(c):
		return algorithm.Never
	}
	s.refused = s.refused.Plus(c)
	return now + 1
}

func (s *Set) dueUnderLease(c cost, m algorithm.Mode, from, now instant) instant {
	l := s.lease
	due := l.set.Due(c, m, s.leaseFrom(m, from, now), now+l.ahead)
	if due == algorithm.Never {
		return due
	}
	if due -= l.ahead; due > now {
		l.behind = false
		if m == algorithm.NoWait {
			s.refused = s.refused.Plus(c)
		}
	}
	return due
}

// leaseFrom lets a waiter make up for the time that its lease took to arrive.
func (s *Set) leaseFrom(m algorithm.Mode, from, now instant) instant {
	if s.lease.behind && m != algorithm.NoWait {
		from = now - slack(s.client.Term())
	}
	return max(from+s.lease.ahead, s.lease.opens)
}

// Charge implements [algorithm.Limits].
func (s *Set) Charge(c cost) {
	if s.client.err != nil && s.fallback != nil {
		s.fallback.Charge(c)
		return
	}
	s.lease.set.Charge(c)
	s.lease.left = s.lease.left.Minus(c)
	s.spent = s.spent.Plus(c)
	s.waitingSince = 0
}

// Room implements [algorithm.Limits].
func (s *Set) Room(m algorithm.Mode, from, now instant) cost {
	if fallback := s.activeFallback(now); fallback != nil {
		return fallback.Room(m, from, now)
	}
	if l := s.lease; l != nil && l.hasRoom(now) {
		return limit.Min(l.set.Room(m, s.leaseFrom(m, from, now), now+l.ahead), l.left)
	}
	// With no credit in hand, a stream that waits asks for one step.
	room := limit.Unbounded
	for _, rule := range s.rules().List {
		if m != algorithm.WaitInSteps {
			rule.Step = 0
		}
		room = room.With(rule.Measure, min(rule.Step, room.In(rule.Measure)))
	}
	return room
}

// Redate implements [algorithm.Limits]. The store hears of it in the background.
func (s *Set) Redate(c cost, since, now instant) {
	if fallback := s.activeFallback(now); fallback != nil {
		fallback.Redate(c, since, now)
		return
	}
	if now-since > algorithm.CatchUp {
		s.stall = stall{c, s.ledgerTime(since), s.ledgerTime(now)}
		s.client.planHandBack(s, now)
	}
}

// RestsAt implements [algorithm.Limits]. The store has the state, so a user of
// the set may let go of it early: once its last lease is over, and a stall of
// the units charged to that has had time to show.
//
// In a flood of new keys that wait is cut to the time between the cache's
// sweeps, or the user would hold far more sets than the cache does.
func (s *Set) RestsAt() instant {
	const stallShows = time.Second
	c := s.client
	if s.synced < c.keys.swept+stallShows {
		return s.synced + min(stallShows, max(c.keys.sweepGap, 2*c.Term()))
	}
	return s.synced + stallShows
}

func (s *Set) ledgerTime(t instant) instant { return max(0, t+s.ahead()) }

// ahead is the ledger's time, less the owner's.
func (s *Set) ahead() time.Duration { return s.client.offset + s.seen.skew }

// enqueue puts a task for s in the next batch. s must have none.
func (s *Set) enqueue() *task {
	c := s.client
	s.task = c.spareTask()
	*s.task = task{set: s, returned: s.lease, claim: s.claim, stall: s.stall}
	s.lease = nil
	s.claim = claim{}
	s.stall = stall{}

	b := c.batchFor(s)
	b.tasks = append(b.tasks, s.task)
	s.done = b.done
	return s.task
}

// prepare gives t the latest that s knows, as its batch leaves.
func (s *Set) prepare(t *task) {
	t.known = s.seen
	t.base = s.seen
	t.charges = s.charged || s != s.client.main
	if !s.joined && !t.imposes && (s.alone || s == s.client.main) {
		t.joins = s.proposal
	}
}

// receive takes the result of t.
func (s *Set) receive(t *task, err error, now instant) {
	t.err = err
	own := t == s.task // and not a mere look at the main ledger
	if own {
		s.task = nil
		s.quietUntil = 0
	}
	if err == nil {
		if t.changed && t.result.booked != t.known.booked && !t.known.rules.empty() {
			s.yields = yieldLeases
		}
		// No lease lasts longer than this, with its booking.
		s.contested = t.changed && t.now < t.base.written+poll+2*s.client.Term()
		if s.seen == unknown {
			s.seen = new(record)
		}
		*s.seen = t.result
		s.joined = true
	}
	if err == nil && own {
		s.synced = now
		s.epoch = s.client.keys.epoch
		s.keepAnswer(t, now)
	}
	if own && s.Wake != nil && s.waitingSince != 0 {
		s.Wake()
	}
}

// keepAnswer keeps the answer to a request.
func (s *Set) keepAnswer(t *task, now instant) {
	c, l := s.client, t.answer.lease
	if s.stall != (stall{}) {
		c.planHandBack(s, now)
	}
	if !t.asks {
		return
	}
	s.claim = t.answer.claim
	if l != nil || t.request.takesTicket {
		s.ticket = t.answer.ticket
	}
	if l == nil {
		if t.request.takesTicket {
			s.quietUntil = now + t.answer.retry
			c.nextAsked = s.quietUntil
		} else if t.request.mode != algorithm.NoWait {
			s.quietUntil = now + min(t.answer.retry, poll) // after that, requestLease goes by the ledger
		}
		return
	}
	// The lease begins now for us, however long its reply took.
	l.ahead = t.now - now
	s.lease = l
	s.granted++
	s.want = cost{}
	s.measured = max(now, l.opens-l.ahead)
	c.planHandBack(s, l.closes-l.ahead)
	if l.full && s.yields > 0 {
		// Without a pause, one process would take all of a burst or a new window.
		s.quietUntil = s.measured + c.Term()/2
		s.yields--
	}
}
