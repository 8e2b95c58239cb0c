package lease

import (
	"cmp"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Set is one ledger's limits, as [algorithm.Limits]. It answers from its
// lease, and gets the next one from the store: in the background for a cost
// that waits, and through Fetch for one that cannot.
//
// Its instants are the owner's, except in seen, stall and the lease.
type Set struct {
	// Wake, if set, is called when a batch has brought an answer to a cost that waits.
	Wake func()

	// These never change once the set is in use.
	client *Client
	name   string // of the record
	only   bool   // it is the one key that its process uses
	key    string // if so, for messages

	// proposal is nil for a key that has the store's limits for keys, and for the
	// main set of a process that shares no total.
	proposal *Proposal
	class    *string // see SetClass
	joined   bool    // seen has the limits that the proposal led to
	seen     *record // changes only between batches, as a task may be reading it
	synced   instant // when seen was current
	epoch    int     // the key cache's epoch then

	lease    *lease
	granted  int // how many leases it has had
	doubtful []*lease
	claim    claim
	ticket   int64
	stall    stall
	fallback *fallback

	task   *task // queued or under way
	listed bool  // among the client's lessees
	demand
}

// A stall is output that left long after it was charged; see [Set.Redate].
type stall struct {
	cost  cost
	since instant
}

// merge keeps the larger cost: both are the latest charges, so it includes the smaller.
func (s *stall) merge(other stall) {
	s.cost = s.cost.Plus(other.cost.Minus(limit.Min(s.cost, other.cost)))
	s.since = min(cmp.Or(s.since, other.since), cmp.Or(other.since, s.since))
}

var unknown = &record{ledger: emptyLedger()}

func (c *Client) newSet(name string, p *Proposal) *Set {
	return &Set{client: c, name: name, proposal: p, seen: unknown}
}

// isPrimary reports whether s is the main set or the only key, and not one key
// of many. A primary set joins as a newcomer, and takes a ticket when it waits.
func (s *Set) isPrimary() bool { return s.only || s == s.client.main }

// Rules returns the limits in force.
func (s *Set) Rules() *algorithm.Rules {
	switch {
	case s.joined:
		return s.seen.rules.Rules
	case s.proposal != nil:
		return s.proposal.rules.Rules
	case s == s.client.main:
		return noRules.Rules
	}
	return s.client.keyRules().Rules
}

// Due implements [algorithm.Limits].
func (s *Set) Due(c cost, m algorithm.Mode, from, now instant) instant {
	if fallback := s.activeFallback(now); fallback != nil {
		return fallback.Due(c, m, from, now)
	}
	due := now + 1
	switch {
	case s.lease.covers(c, now):
		due = s.lease.due(c, m, from, now)
	case m != algorithm.NoWait:
		return s.requestLease(c, m, from, now)
	case s.Rules().Oversize(c):
		return algorithm.Never
	}
	if due > now && m == algorithm.NoWait {
		s.offered = s.offered.Plus(c)
	}
	return due
}

// Charge implements [algorithm.Limits].
func (s *Set) Charge(c cost) {
	if s.client.err != nil && s.fallback != nil {
		s.fallback.Charge(c)
		return
	}
	s.lease.set.Charge(c)
	s.lease.left = s.lease.left.Minus(c)
	s.offered = s.offered.Plus(c)
	s.waitingSince = 0
}

// Room implements [algorithm.Limits].
func (s *Set) Room(m algorithm.Mode, from, now instant) cost {
	if fallback := s.activeFallback(now); fallback != nil {
		return fallback.Room(m, from, now)
	}
	if l := s.lease; l.covers(limit.InAll(1), now) {
		return limit.Min(l.set.Room(m, l.from(m, from, now), now+l.ahead), l.left)
	}
	// With no credit in hand, a stream that waits asks for one step.
	room := limit.Unbounded
	for _, rule := range s.Rules().List {
		room = room.With(rule.Measure, min(rule.StepIn(m), room.In(rule.Measure)))
	}
	return room
}

// Redate implements [algorithm.Limits]. The lease goes back with the news, so
// nothing more is spent before the ledger has it.
func (s *Set) Redate(c cost, since, now instant) {
	if fallback := s.activeFallback(now); fallback != nil {
		fallback.Redate(c, since, now)
	} else if now-since > algorithm.CatchUp && c != (cost{}) {
		s.stall.merge(stall{c, s.ledgerTime(since)})
		s.settle()
	}
}

func (s *Set) ledgerTime(t instant) instant { return max(0, t+s.client.offset+s.seen.skew) }

// settle sends the store what must not wait for the next request: a stall, new limits
// for a ledger that is in use or, after Close, all that s holds.
func (s *Set) settle() {
	c := s.client
	if s.task != nil || c.err != nil && s.lease == nil {
		return
	}
	leftover := s.lease.hasLeftover()
	waits := s.claim != claim{} || s.ticket != 0
	newLimits := !s.joined && s.ledgerMatters(c.owner.Now())
	if s.stall != (stall{}) || newLimits || c.closed && (leftover || waits) {
		s.enqueue()
	}
}

// enqueue puts a task for s in the next batch. s must have none.
func (s *Set) enqueue() (t *task) {
	c := s.client
	if n := len(c.spare); n > 0 {
		t, c.spare = c.spare[n-1], c.spare[:n-1]
	} else {
		t = new(task)
	}
	b := c.batchFor(s)
	if s != c.main && c.keys.readmit(s) == b {
		b = c.newBatch() // a batch may name a record only once
	}
	*t = task{set: s, batch: b, returned: s.lease, doubtful: s.doubtful, stall: s.stall}
	s.task, s.lease, s.doubtful, s.stall = t, nil, nil, stall{}
	if c.closed {
		t.claim, t.ticket = s.claim, s.ticket
		s.claim, s.ticket = claim{}, 0
	}
	if s == c.main {
		b.main = t
	} else {
		b.keys = append(b.keys, t)
	}
	return t
}

// receive takes the result of t, which for the main set may be a mere reading.
func (s *Set) receive(t *task, err error, now instant) {
	if t.err = err; err == nil {
		if s.seen == unknown {
			s.seen = new(record)
		}
		*s.seen = t.result
		s.joined = t.proposal == s.proposal
	}
	if t != s.task {
		return
	}
	s.task, s.quietUntil = nil, 0
	if err == nil {
		s.synced, s.epoch = now, s.client.keys.epoch
		if t.asks {
			s.keepAnswer(t, now)
		}
		s.settle()
	} else {
		t.doubt()
		s.doubtful = t.doubtful
		s.stall.merge(t.stall)
	}
	if s.Wake != nil && s.waitingSince != 0 {
		s.Wake()
	}
}

func (s *Set) keepAnswer(t *task, now instant) {
	c, l := s.client, t.answer.lease
	s.claim = t.answer.claim
	if l != nil || t.request.takesTicket {
		s.ticket = t.answer.ticket
	}
	switch {
	case l != nil:
		l.ahead = t.now - now // the lease begins now for us, however long its reply took
		s.lease, s.want = l, cost{}
		s.granted++
		s.measured = max(now, l.opens-l.ahead)
		c.planHandBack(s)
		if l.bursts {
			// Without a pause, every write of the other processes would find that
			// we had written first, and we would take all of a burst or a new window.
			s.quietUntil = s.measured + c.Term()/2
		}
	case t.request.takesTicket:
		s.quietUntil = now + t.answer.retry
		c.nextAsked = s.quietUntil
	case t.request.mode != algorithm.NoWait:
		s.quietUntil = now + min(t.answer.retry, poll) // after that, requestLease goes by the ledger
	}
}
