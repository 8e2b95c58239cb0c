package lease

import (
	"context"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// demand is what a set needs to decide when to ask for a lease, and for how much.
type demand struct {
	spent, refused cost // since measured
	measured       instant
	want           cost // the size that was last asked for

	first, expected cost // of the units that Expect was told of

	waitingSince instant // 0 if nothing waits
	quietUntil   instant // asking sooner is no use
}

// requestLease sends for a lease in the background, and says when to look again. The
// waiter is woken sooner if the lease comes.
func (s *Set) requestLease(c cost, m algorithm.Mode, from, now instant) instant {
	client := s.client
	if s.waitingSince == 0 || now > max(s.quietUntil, s.synced)+poll && s.task == nil {
		s.waitingSince = now // the last waiter gave up
	}
	if client.err != nil || client.closed || s.task != nil {
		return now + poll
	}
	if s.epoch != client.keys.epoch {
		s.quietUntil = 0
	}
	r := request{need: c, mode: m, term: client.Term(), books: true, takesTicket: s.takesTicket, ticket: s.ticket}
	r.from = s.ledgerTime(from)
	if s.lease != nil {
		r.from = from + s.lease.ahead // a round trip earlier, which the next lease makes up for
	}
	r.waited = now - s.waitingSince
	if !s.takesTicket && s.refusalHolds(now) {
		wait := s.waitFor(c, m, now)
		s.quietUntil = max(s.quietUntil, arith.Add(now, max(0, wait-r.horizon(wait))))
	}
	if now < s.quietUntil {
		client.noteWaiter(s, now)
		return s.quietUntil
	}
	s.ask(r, s.spent, now)
	return now + poll
}

// FetchContext gets a lease for a cost that will not wait, if it needs one and may get
// one. It lets go of the lock to do so, and returns the time to judge at.
func (s *Set) FetchContext(ctx context.Context, c cost, now instant) instant {
	// Others may use up the lease before we have the lock again, hence the loop.
	for ctx.Err() == nil && s.Lacks(c, now) {
		if s.task == nil {
			s.askNow(c, c, now)
		}
		answersUs := s.task.asks && s.task.request.need.Within(c)
		granted := s.granted
		_ = s.client.awaitContext(ctx, s.done)
		now = s.client.owner.Now()
		switch l := s.lease; {
		case s.granted == granted && answersUs:
			return now
		case s.granted != granted && l != nil && c.Within(l.left):
			// However late we were woken, the lease was good when it came.
			return min(now, l.closes-l.ahead-1)
		}
	}
	return now
}

// Lacks reports whether c could pass now, but only after a round trip to the store.
func (s *Set) Lacks(c cost, now instant) bool {
	client := s.client
	if s.lease.covers(c, now) || client.err != nil || client.closed {
		return false
	}
	return s.task != nil || !s.joined || s.mayFit(c, now)
}

// IsAtHand reports whether credit for c, which may wait, is likely to be just a round trip away.
func (s *Set) IsAtHand(c cost, now instant) bool {
	switch {
	case s.Covers(c, now) || s.client.closed:
		return false
	case s.task != nil || !s.refusalHolds(now):
		return true
	}
	return now >= s.quietUntil && s.waitFor(c, algorithm.Wait, now) <= 0
}

// mayFit reports whether the store may have credit for c. What was last
// seen is an upper bound: others only take more, unless they hand some back or reset it.
func (s *Set) mayFit(c cost, now instant) bool {
	switch {
	case !s.refusalHolds(now) || s.client.stale(now):
		return true
	case s.seen.rules.Oversize(c):
		return false
	case s.lease != nil && s.lease.scarce && now < s.synced+s.client.Term()/5:
		return false // fetching each scrap of credit would slow a caller that drops to the rate
	case s.lease.hasLeftover():
		return true
	}
	wait := s.waitFor(c, algorithm.Wait, now)
	return wait <= 0 || wait <= bookAhead && s.isBusy(c, now)
}

// refusalHolds reports whether a refusal by the ledger as last seen is still good.
// For a key it stays good, as a reset is announced in the main ledger.
func (s *Set) refusalHolds(now instant) bool {
	c := s.client
	if !s.joined || s.epoch != c.keys.epoch || s.ledgerTime(now) < s.seen.written-storeTimeout {
		return false
	}
	return now < s.synced+poll || s != c.main && !s.contested
}

// isBusy reports whether costs like c come so fast that a lease will be used
// even if it opens later.
func (s *Set) isBusy(c cost, now instant) bool {
	return c.Plus(c).Within(s.leaseSize(s.spent.Plus(s.refused), now))
}

// leaseSize is what the recent demand would come to in the two terms that a
// lease stays good. A short sample says little, so the result is at most 4 × recent.
func (s *Set) leaseSize(recent cost, now instant) (size cost) {
	term := s.client.Term()
	elapsed := int64(max(now-s.measured, term/2))
	for _, m := range limit.Measures {
		size = size.With(m, arith.Mul(recent.In(m), 2*term).Floor(elapsed))
	}
	return size
}

// askNow asks for a lease of at least need, for costs that will not wait.
func (s *Set) askNow(need, certain cost, now instant) {
	r := request{need: need, certain: certain, mode: algorithm.NoWait, term: s.client.Term(), from: algorithm.Never}
	r.books = s.isBusy(need, now)
	s.ask(r, s.spent.Plus(s.refused), now)
}

func (s *Set) ask(r request, recent cost, now instant) {
	if recent != (cost{}) {
		s.want = s.leaseSize(recent, now)
	}
	s.spent = cost{}
	s.refused = cost{}
	s.measured = now

	t := s.enqueue()
	t.request = r
	t.request.want = s.want
	t.asks = true
	// Writing in every round trip would fail every try of the other processes.
	t.readsFirst = s.takesTicket && t.returned != nil && now < s.synced+s.client.roundTrip
	s.client.start()
}

// Busy reports whether s is waiting for the store.
func (s *Set) Busy() bool { return s.task != nil }

// Expect notes that c is about to be offered, and will not wait. See [Client.FetchExpected].
func (s *Set) Expect(c cost) {
	if s.expected == (cost{}) {
		s.first = c
		s.client.keys.expecting = append(s.client.keys.expecting, s)
	}
	s.expected = s.expected.Plus(c)
	s.first = limit.Min(s.first, c)
}

// FetchExpected is [Set.Fetch] for all the sets that expect a cost, in one batch.
func (c *Client) FetchExpected(now instant) instant {
	asked := false
	for _, s := range c.keys.expecting {
		need, all := s.first, s.expected
		s.expected = cost{}
		partly := s.lease.covers(need, now) && !s.lease.covers(all, now) && !s.lease.scarce
		if s.task == nil && (partly && c.err == nil && !c.closed || s.Lacks(need, now)) {
			s.askNow(need, all, now)
		}
		asked = asked || s.task != nil
	}
	clear(c.keys.expecting)
	c.keys.expecting = c.keys.expecting[:0]
	switch {
	case !asked:
		return now
	case len(c.queue) == 0:
		return c.await(c.current)
	}
	return c.await(c.queue[len(c.queue)-1].done)
}
