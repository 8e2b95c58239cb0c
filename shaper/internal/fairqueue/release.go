package fairqueue

import (
	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

const (
	// BatchSize bounds the units that leave the queue in one call, so that
	// emptying a full queue does not hold all of it twice.
	BatchSize = 4096
	// quantum is a flow's share of one round, unless that is one unit. It is
	// about one packet or prompt.
	quantum = 1500
	// maxDeficit bounds the rounds that one huge cost can make its flow sit out.
	maxDeficit = 64 << 20
)

// NextRelease is when Release next has something to do.
func (q *Queue[T]) NextRelease() Instant { return q.schedule.wakeAt }

// Release lets go of at most most queued units whose time has come.
func (q *Queue[T]) Release(most int, now Instant) {
	s := &q.schedule
	if s.wakeAt > now {
		return
	}
	from := max(s.wakeAt, now-algorithm.CatchUp)
	s.wake(now)
	s.wakeAt = q.serveRound(most, from, now)
	s.wakeAt = min(s.wakeAt, s.nextSleeper())
	q.clearIfEmpty()
}

// serveRound is deficit round robin: a flow sends until it has used up its
// quantum, and what it overdraws comes out of the next. It returns when the
// round can go on.
func (q *Queue[T]) serveRound(most int, from, now Instant) Instant {
	s := &q.schedule
	for s.first != nil {
		if most == 0 {
			return from
		}
		f := s.first
		if f.head == nil {
			s.leave().Key.Retire()
			continue
		}
		cost := f.head.Cost
		at := f.Key.Due(cost, max(from, f.head.At), now)
		switch {
		case at > now:
			s.wakeBy(s.leave(), at)
			continue
		case f.next == nil:
			f.deficit = 0 // alone, it owes nobody
		case f.deficit < 0:
			f.deficit += q.quantum()
			s.join(s.leave())
			continue
		}
		if q.Total != nil {
			if at = q.Total.Due(cost, q.Mode, at, now); at > now {
				return at
			}
		}
		if why := q.judgeDelay(f, at); why != Pass {
			q.out.Reject(q.pop(f), why)
			continue
		}
		at, keepsTurn := f.Key.Admit(cost, at, now)
		switch {
		case keepsTurn:
			return at
		case at > now:
			s.wakeBy(s.leave(), at)
			continue
		}
		f.deficit -= min(max(1, cost.In(q.ShareBy)), maxDeficit)
		q.out.Accept(q.pop(f), at, now)
		most--
	}
	return never
}

func (q *Queue[T]) quantum() int64 {
	if q.ShareBy == limit.Units {
		return 1
	}
	return quantum
}

// judgeDelay says whether the first unit of f, which could leave at at, has waited too long.
func (q *Queue[T]) judgeDelay(f *Flow[T], at Instant) Verdict {
	switch delay := at - f.head.At; {
	case q.MaxDelay > 0 && delay > q.MaxDelay:
		return TooLate
	case q.CoDel && f.codel.drops(delay, f.head.next == nil, at):
		return CoDelDrop
	}
	return Pass
}

// NextExpiry is when the oldest unit will have waited too long.
func (q *Queue[T]) NextExpiry() Instant {
	if q.MaxDelay == 0 || !q.Waiting() {
		return never
	}
	return arith.Add(q.oldest.At+1, q.MaxDelay)
}

// Expire drops the units that have waited too long, as many as [BatchSize].
func (q *Queue[T]) Expire(now Instant) {
	for i := 0; i < BatchSize && q.NextExpiry() <= now; i++ {
		q.evict(q.oldest.flow, TooLate, now)
		q.clearIfEmpty()
	}
}

// Wake follows a change after which the first unit of f may leave sooner.
func (q *Queue[T]) Wake(f *Flow[T], now Instant) {
	if f.Waiting() {
		q.schedule.wakeBy(f, f.Key.Due(f.head.Cost, now, now))
	}
	if q.schedule.first == f {
		q.WakeRound(now)
	}
}

// WakeRound follows a change after which the total may have room sooner.
func (q *Queue[T]) WakeRound(now Instant) {
	if q.Contended() {
		q.schedule.wakeAt = min(q.schedule.wakeAt, now)
	}
}

// WakeAll has every flow judged anew, from now.
func (q *Queue[T]) WakeAll(now Instant) {
	if q.Waiting() {
		q.schedule.wake(never)
		q.schedule.wakeAt = now
	}
}

// Postpone keeps the time before now from being caught up.
func (q *Queue[T]) Postpone(now Instant) { q.schedule.wakeAt = max(q.schedule.wakeAt, now) }
