package lease

import (
	"context"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// demand is what a set needs to decide when to ask for a lease, and for how much.
type demand struct {
	offered  cost // what has passed since measured, or been refused and could not wait
	measured instant
	want     cost // the size that was last asked for

	least, expected cost // the smallest and the sum of the costs that Expect was told of

	waitingSince instant // 0 if nothing waits
	quietUntil   instant // asking sooner is no use
}

// requestLease sends for a lease in the background, and says when to look again. The
// waiter is woken sooner if the lease comes.
func (s *Set) requestLease(c cost, m algorithm.Mode, from, now instant) instant {
	client := s.client
	lastWaiterLeft := s.task == nil && now > max(s.quietUntil, s.synced)+poll
	if s.waitingSince == 0 || lastWaiterLeft {
		s.waitingSince = now
	}
	if client.err != nil || client.closed || s.task != nil {
		return now + poll
	}
	r := request{need: c, mode: m, term: client.Term(), from: s.ledgerTime(from), books: true}
	r.waited, r.takesTicket, r.ticket = now-s.waitingSince, s.isPrimary(), s.ticket
	if s.lease != nil {
		r.from = from + s.lease.ahead // a round trip earlier, which the next lease makes up for
	}
	if !s.isCurrent() {
		s.quietUntil = 0
	}
	if !r.takesTicket && s.refusalStands(now) {
		wait := s.view(now).wait(c, m)
		s.quietUntil = max(s.quietUntil, arith.Add(now, max(0, wait-r.horizon(wait))))
	}
	if now < s.quietUntil {
		client.noteWaiter(s, now)
		return s.quietUntil
	}
	s.ask(r, now)
	return now + poll
}

// NeedsFetch reports whether c could pass now, but only after a round trip to the store.
func (s *Set) NeedsFetch(c cost, now instant) bool {
	switch client := s.client; {
	case s.lease.covers(c, now) || client.err != nil || client.closed:
		return false
	case s.task != nil || client.stale(now) || !s.refusalStands(now):
		return true
	case s.Rules().Oversize(c):
		return false
	case s.lease.hasLeftover():
		return true
	}
	// What was last seen is an upper bound, as others only take more.
	wait := s.view(now).wait(c, algorithm.Wait)
	return wait <= 0 || wait <= bookAhead && s.isFrequent(c, now)
}

// isCurrent reports whether nothing has replaced or reset the limits that s has seen.
func (s *Set) isCurrent() bool { return s.joined && s.epoch == s.client.keys.epoch }

// refusalStands reports whether a refusal by the ledger as last seen is still good.
func (s *Set) refusalStands(now instant) bool {
	clockSteppedBack := s.ledgerTime(now) < s.seen.written-storeTimeout
	if !s.isCurrent() || clockSteppedBack {
		return false
	}
	// A key's reset is announced in the main ledger. So once all leases on a key
	// have gone back, only time can give it credit.
	leasesEnd := s.seen.booked + 2*s.client.Term() + poll/2 // with time for a holder that wakes late
	return now < s.synced+poll || s != s.client.main && s.ledgerTime(s.synced) > leasesEnd
}

// Fetch gets a lease for a cost that will not wait, if [Set.NeedsFetch] says so. It
// returns the time to judge at, and gives up if ctx ends or the store is late.
func (s *Set) Fetch(ctx context.Context, c cost, now instant) instant {
	client := s.client
	if s != client.main && s.joined && !s.lease.covers(c, now) {
		now = client.readMainIfStale(ctx, now)
	}
	// Others may use up the lease before we have the lock again, hence the loop.
	for ctx.Err() == nil && s.NeedsFetch(c, now) {
		if s.task == nil {
			s.askNow(c, c, now)
		}
		answersUs := s.task.asks && s.task.request.need.Within(c)
		asked, granted := now, s.granted
		err := client.await(ctx, s.task.batch)
		now = client.owner.Now()
		switch l := s.lease; {
		case err == nil && s.granted == granted && answersUs:
			return asked // the refusal may not hold for any later time
		case s.granted != granted && l != nil && c.Within(l.left):
			// However late we were woken, the lease was good when it came.
			return min(now, l.closes-l.ahead-1)
		}
	}
	return now
}

// readMainIfStale learns which keys are still known to be spent, in one round
// trip for them all, and returns the time then.
func (c *Client) readMainIfStale(ctx context.Context, now instant) instant {
	if !c.stale(now) || c.err != nil || c.closed {
		return now
	}
	_ = c.await(ctx, c.readMain()) // a failure shows in Err
	return c.owner.Now()
}

// isFrequent reports whether costs like c come so fast that a lease will be used
// even if it opens later. They then book ahead, or other processes would take every turn.
func (s *Set) isFrequent(c cost, now instant) bool { return c.Plus(c).Within(s.leaseSize(now)) }

// leaseSize is what the recent demand would come to in the two terms that a
// lease stays good. A short sample says little, so the result is at most 4 × offered.
func (s *Set) leaseSize(now instant) (size cost) {
	term := s.client.Term()
	elapsed := int64(max(now-s.measured, term/2))
	for _, m := range limit.Measures {
		size = size.With(m, arith.Mul(s.offered.In(m), 2*term).Floor(elapsed))
	}
	return size
}

// askNow asks for a lease of at least need, for costs that will not wait.
func (s *Set) askNow(need, certain cost, now instant) {
	s.ask(request{need: need, certain: certain, term: s.client.Term(), from: algorithm.Never, books: s.isFrequent(need, now)}, now)
}

func (s *Set) ask(r request, now instant) {
	if s.offered != (cost{}) {
		s.want = s.leaseSize(now)
	}
	s.offered, s.measured, r.want = cost{}, now, s.want
	t := s.enqueue()
	t.request, t.asks, t.claim = r, true, s.claim
}

// Fetching reports whether s is waiting for the store.
func (s *Set) Fetching() bool { return s.task != nil }

// Expect notes that c is about to be offered, and will not wait. See [Client.FetchExpected].
func (s *Set) Expect(c cost) {
	if s.expected == (cost{}) {
		s.least = c
		s.client.keys.expecting = append(s.client.keys.expecting, s)
	}
	s.expected = s.expected.Plus(c)
	s.least = limit.Min(s.least, c)
}

// FetchExpected is Fetch for all the sets that expect a cost, in one batch.
func (c *Client) FetchExpected(now instant) instant {
	now = c.readMainIfStale(context.Background(), now)
	works, asked := c.err == nil && !c.closed, false
	for _, s := range c.keys.expecting {
		// Renewing each lease only as it runs out takes nine times the round trips, at 100 keys.
		runsOut := s.lease.covers(s.least, now) && !s.lease.covers(s.expected, now)
		if works && s.task == nil && (runsOut || s.NeedsFetch(s.least, now)) {
			s.askNow(s.least, s.expected, now)
		}
		s.expected = cost{}
		asked = asked || s.task != nil
	}
	clear(c.keys.expecting)
	c.keys.expecting = c.keys.expecting[:0]
	if !works || !asked {
		return now
	}
	last := c.current
	if len(c.queue) > 0 {
		last = c.queue[len(c.queue)-1]
	}
	_ = c.await(context.Background(), last) // a failure shows in Err
	return c.owner.Now()
}
