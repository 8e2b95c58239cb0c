package lease

import (
	"context"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A Quota is how shared limits stand for a cost.
type Quota struct {
	Limits    []limit.Limit // in force, with every default written out
	Capacity  limit.Cost    // the most that fits at once
	Remaining limit.Cost    // how much fits now
	Next      time.Duration // until the cost fits, if nothing else passes first
	Line      time.Duration // about how much longer those who already wait will take
	Held      bool          // a hold is in force
}

// view copies the ledger as last seen, with our own lease back in it, and
// returns it with the time from which it lends. It is good until the next call.
func (s *Set) view(now instant) (l *ledger, opens instant) {
	c := s.client
	l = &c.scratch
	l.agreed = s.seen.agreed
	l.set.CopyFrom(&s.seen.set)
	l.takeBack(s.lease)
	at := s.ledgerTime(now)
	opens = max(at, s.seen.booked, s.heldUntil(now))
	since := at
	if s.waitingSince != 0 {
		since = s.ledgerTime(s.waitingSince)
	}
	if other := s.seen.line.claim; other != s.claim && other.excludes(since, at) {
		opens = max(opens, other.due)
	}
	return l, opens
}

// heldUntil is the end of any hold on s, by its ledger's time.
func (s *Set) heldUntil(now instant) instant {
	main := s.client.main
	return s.seen.heldUntil(main.seen.held-main.ledgerTime(now), s.ledgerTime(now))
}

// waitFor says how long c must wait at least, by the ledger as last seen.
func (s *Set) waitFor(c cost, m algorithm.Mode, now instant) time.Duration {
	l, opens := s.view(now)
	// The writer's reading of the clock may have been a little fresher than ours.
	return max(0, l.set.Due(c, m, opens, opens)-max(s.ledgerTime(now), s.seen.written))
}

// Quota says how the limits stand for c, by the ledger as last seen.
func (s *Set) Quota(c cost) Quota {
	now := s.client.owner.Now()
	limits := s.Estimate(now)
	q := Quota{Limits: s.rules().Limits, Capacity: s.rules().Capacity()}
	q.Remaining = limits.Room(algorithm.NoWait, now, now)
	q.Next = algorithm.Forecast(limits, c, now) - now
	q.Line = s.seen.timeFor(s.seen.line.ahead(s.ticket))
	q.Held = s.heldUntil(now) > s.ledgerTime(now)
	return q
}

// Balance is the part of Quota that a decision reports, without allocating:
// how much fits now and, if c was refused, how long until it would not be.
func (s *Set) Balance(c cost, refused bool, now instant) (room cost, wait time.Duration) {
	if s.client.err != nil || !s.joined {
		limits := s.Estimate(now)
		room = limits.Room(algorithm.NoWait, now, now)
		return room, algorithm.Forecast(limits, c, now) - now
	}
	if at := max(s.ledgerTime(now), s.seen.written); s.heldUntil(now) <= at {
		l, _ := s.view(now)
		room = l.set.Room(algorithm.NoWait, at, at)
	}
	if refused {
		wait = s.waitFor(c, algorithm.Wait, now)
	}
	return room, wait
}

// Estimate returns a copy of the limits, by the ledger as last seen. While the
// store is away, that is the fallback, or else limits with no credit.
func (s *Set) Estimate(now instant) algorithm.Limits {
	if fallback := s.activeFallback(now); fallback != nil {
		return fallback.Clone()
	}
	if s.client.err != nil || !s.joined {
		set := algorithm.NewSet(s.Rules())
		set.Reset(s.client.err != nil, now)
		return &set
	}
	l, opens := s.view(now)
	ahead := max(s.ledgerTime(now), s.seen.written) - now
	return &algorithm.Shifted{Limits: &opening{*l.set.Clone(), opens, s.heldUntil(now)}, Ahead: ahead}
}

// An opening is a set that lets nothing pass before a time.
type opening struct {
	algorithm.Set
	opens, held instant
}

func (o *opening) Due(c cost, m algorithm.Mode, from, now instant) instant {
	return o.Set.Due(c, m, max(from, o.opens), max(now, o.opens))
}

func (o *opening) Room(m algorithm.Mode, from, now instant) cost {
	if now < o.held {
		return cost{}
	}
	return o.Set.Room(m, from, now)
}

// Reread returns a copy of s that has just seen its ledger, to ask questions
// of. It changes nothing in the store, and lets go of the lock meanwhile. With
// an error it returns s itself.
func (s *Set) Reread(ctx context.Context) (*Set, error) {
	client := s.client
	if client.err != nil {
		return s, client.err
	}
	// A client of its own keeps what it reads apart from the batches under way.
	reader := NewClient(client.config, client.owner)
	b := &batch{config: &reader.config, outdated: true, readOnly: true}
	b.main = client.main.copyInto(reader.main)
	b.main.joinKeys = client.keys.joins
	copied := reader.main
	if s != client.main {
		copied = reader.newSet(s.name, s.proposal)
		b.keys = []*task{s.copyInto(copied)}
	}
	var err error
	client.unlocked(func() { err = b.run(ctx) })
	if err != nil {
		return s, err
	}
	reader.noteClock(b, client.owner.Now())
	for _, t := range append(b.keys, b.main) {
		t.set.seen = &t.result
		t.set.joined = true
	}
	copied.lease = s.lease
	return copied, nil
}

// copyInto gives another client's set what s knows, and returns a task that reads its ledger.
func (s *Set) copyInto(copied *Set) *task {
	copied.key = s.key
	copied.alone = s.alone
	copied.charged = s.charged
	copied.seen = &record{s.seen.clone(), s.seen.revision}
	copied.joined = s.joined
	copied.ticket = s.ticket
	t := &task{set: copied}
	copied.prepare(t)
	return t
}
