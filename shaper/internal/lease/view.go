package lease

import (
	"context"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// A view is a copy of the limits by which a set would decide, to ask questions of.
type view struct {
	algorithm.Set
	now   instant // when it was taken, by the owner's clock
	at    instant // the same by its own
	opens instant // nothing passes before
}

// view returns the fallback, the lease or else the ledger as last seen. It is
// good until the next call.
func (s *Set) view(now instant) *view {
	v := &s.client.scratch
	v.now, v.at, v.opens = now, now, 0
	switch fallback, l := s.activeFallback(now), s.lease; {
	case fallback != nil:
		v.CopyFrom(fallback)
	case l.hasLeftover() && l.covers(cost{}, now):
		v.CopyFrom(&l.set)
		v.at, v.opens = now+l.ahead, l.opens
	case s.client.err != nil || !s.joined:
		v.Set = algorithm.NewSet(s.Rules())
		v.Reset(s.client.err != nil, now)
	default:
		v.CopyFrom(&s.seen.set)
		// The writer's reading of the clock may have been a little fresher than ours.
		v.at = max(s.ledgerTime(now), s.seen.written)
		v.opens = max(s.seen.booked, s.onHoldUntil(now))
		since := v.at
		if s.waitingSince != 0 {
			since = s.ledgerTime(s.waitingSince)
		}
		if other := s.seen.claim; other != s.claim && other.excludes(since, v.at) {
			v.opens = max(v.opens, other.due)
		}
	}
	return v
}

// onHoldUntil is the end of any hold on s, by its ledger's time.
func (s *Set) onHoldUntil(now instant) instant {
	main := s.client.main
	return s.seen.onHoldUntil(main.seen.holdEnds-main.ledgerTime(now), s.ledgerTime(now))
}

func (v *view) timeAt(now instant) instant { return arith.Add(v.at, max(0, now-v.now)) }

// Due implements [algorithm.Limits].
func (v *view) Due(c cost, m algorithm.Mode, _, now instant) instant {
	at := v.timeAt(now)
	due := v.Set.Due(c, m, max(at, v.opens), max(at, v.opens))
	if due == algorithm.Never {
		return due
	}
	return arith.Add(now, due-at)
}

// Room implements [algorithm.Limits].
func (v *view) Room(m algorithm.Mode, _, now instant) cost {
	if at := v.timeAt(now); at >= v.opens {
		return v.Set.Room(m, at, at)
	}
	return cost{}
}

// wait says how long c must wait at least.
func (v *view) wait(c cost, m algorithm.Mode) time.Duration { return v.Due(c, m, v.now, v.now) - v.now }

// Estimate returns a copy of the limits, as last seen. While the store is away,
// that is the fallback, or else limits with no credit.
func (s *Set) Estimate(now instant) algorithm.Limits {
	v := *s.view(now)
	v.Set = *v.Clone()
	return &v
}

// Balance is [algorithm.Set.Balance]. wanted is 0 unless it has just been refused.
func (s *Set) Balance(wanted int64, now instant) (room int64, wait, untilWhole time.Duration) {
	v := s.view(now)
	room = limit.Least(v.Room(algorithm.NoWait, now, now))
	untilWhole = max(v.RestsAt(), v.opens, v.at) - v.at
	if wanted == 0 {
		return room, 0, untilWhole
	}
	// Credit may have come in since the store gave its refusal.
	return min(room, wanted-1), v.wait(limit.InAll(wanted), algorithm.Wait), untilWhole
}

// A Quota is how shared limits stand for a cost.
type Quota struct {
	Limits    []limit.Limit // in force, with every default written out
	Capacity  limit.Cost    // the most that fits at once
	Remaining limit.Cost    // how much fits now
	Next      time.Duration // until the cost fits, if nothing else passes first
	Line      time.Duration // about how much longer those who already wait will take
	Held      bool          // a hold is in force
}

// Quota says how the limits stand for c, as last seen.
func (s *Set) Quota(c cost) Quota {
	now := s.client.owner.Now()
	v := s.view(now)
	return Quota{
		Limits:    s.Rules().Limits,
		Capacity:  s.Rules().Capacity(),
		Remaining: v.Room(algorithm.NoWait, now, now),
		Next:      algorithm.Forecast(v, c, now) - now,
		Line:      s.seen.timeFor(s.seen.tickets.ahead(s.ticket)),
		Held:      s.onHoldUntil(now) > s.ledgerTime(now),
	}
}

// Reread brings s up to date. It spends nothing, and writes
// nothing to a ledger that s has not seen before.
func (s *Set) Reread(ctx context.Context) error {
	c := s.client
	// A lease that is in use is recent enough, and a task would hand it back.
	inUse := s.lease.hasLeftover() && s.lease.covers(cost{}, c.owner.Now())
	if inUse || c.err != nil || c.closed {
		return c.err
	}
	if s.task == nil {
		t := s.enqueue()
		t.peeks, t.batch.peeks = s.seen == unknown, c.main.seen == unknown
	}
	return c.await(ctx, s.task.batch)
}
