package shaper

import (
	"context"
	"math"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// enqueue forwards the units that fit now, and queues or drops the others.
func (s *Shaper[T]) enqueue(batch []item[T]) {
	if s.outbox.closing && s.config.Block && s.counts.confirms {
		// A front end saves its drops, so these must come after those of the queue.
		s.activity.waitUntil(context.Background(), &s.gate, func() bool { return !s.outbox.closing })
	}
	s.keys.Prefetch(batch)
	if s.driver.Async && !s.config.CallerClock {
		s.yieldToOutput()
	}
	now := s.now()
	for i := range batch {
		it := &batch[i]
		if it.At != noTime {
			now = s.advance(it.At)
		}
		s.counts.receive(it.Cost)
		it.Size = s.sizeOf(it)
		if s.config.Block && s.memoryBeside(it) < s.queue.Size() {
			s.waitForMemory(it)
			now = s.now()
		}
		if s.config.Sharing.Store != nil && !s.config.Block {
			now = s.fetchCredit(batch[i:], now)
		}
		if s.nextEvent() <= now {
			s.release(now)
		}
		if s.driver.Split == nil {
			s.offer(it, now)
		} else {
			s.offerRun(*it, now)
		}
	}
	s.release(now)
	s.handOver()
}

// release lets go of the queued units whose time has come.
func (s *Shaper[T]) release(now instant) {
	if s.canCharge(now) {
		s.queue.Release(int(min(s.windowRoom(), fairqueue.BatchSize)), now)
	}
	s.queue.Expire(now)
}

// nextEvent is when release next has something to do.
func (s *Shaper[T]) nextEvent() instant {
	if s.held() {
		return s.queue.NextExpiry()
	}
	return min(s.queue.NextRelease(), s.queue.NextExpiry())
}

// held reports whether queued units must stay, whatever the limits say.
func (s *Shaper[T]) held() bool { return s.gate.paused || s.gate.closed || s.windowRoom() == 0 }

// canCharge is false while the output is stalled: charging units then would
// save up a burst behind it.
func (s *Shaper[T]) canCharge(now instant) bool { return !s.held() && !s.outbox.stalled(now) }

// offer passes, queues or drops one unit.
func (s *Shaper[T]) offer(it *item[T], now instant) {
	switch {
	case s.gate.closed:
		s.outbox.Reject(*it, fairqueue.Closed)
		return
	case it.Exempt:
		if s.config.Block || s.queue.Shrink(s.memoryBeside(it), now) {
			s.accept(it, now)
		} else { // the output has stalled, and memory is full of such units
			s.outbox.Reject(*it, fairqueue.QueueFull)
		}
		return
	}
	key := s.keyOf(it, now)
	if s.isNext(key, now) && algorithm.Admit(s.keys.All(key), it.Cost, s.queue.Mode, now, now) <= now {
		it.Key = key
		s.accept(it, now)
		return
	}
	if !s.config.Block && !s.queue.MakeRoom(key, it.Cost, s.memoryBeside(it), now) {
		s.outbox.Reject(*it, fairqueue.QueueFull)
		return
	}
	it.Unit = s.hooks.Keep(it.Unit)
	if isRetry := s.driver.IsRetry; isRetry != nil && isRetry(it.Unit) {
		s.queue.PushRetry(key, it, isRetry, now)
		return
	}
	s.queue.Push(key, it, now)
}

// isNext reports whether a unit of key would overtake nobody by leaving now.
func (s *Shaper[T]) isNext(key *fairqueue.Key[T], now instant) bool {
	return !key.Waiting() && !s.queue.Contended() && s.canCharge(now)
}

// offerRun offers what fits now as one piece, and then single units. Once the
// queue has no place for another, the rest is dropped as one piece.
func (s *Shaper[T]) offerRun(run item[T], now instant) {
	key := s.keys.Get(0)
	for more := true; more; {
		var room Cost
		switch {
		case s.gate.closed, !s.queue.DropOldest && !s.queue.HasRoom(key, smallestUnit(run.Cost)):
			room = limit.Unbounded
		case s.isNext(key, now) && s.config.Sharing.Store == nil:
			room = s.keys.All(key).Room(algorithm.NoWait, now, now)
		}
		var piece item[T]
		piece, run, more = s.cut(run, room)
		piece.Size = s.sizeOf(&piece)
		s.offer(&piece, now)
	}
}

// smallestUnit is the least that a unit of a run can cost.
func smallestUnit(run Cost) Cost { return limit.Min(run, Cost{Units: 1, Bytes: 1}) }

// accept passes a unit that did not have to wait. It is copied only if
// somebody else will deliver it.
func (s *Shaper[T]) accept(it *item[T], now instant) {
	if !s.callerDelivers() {
		it.Unit = s.hooks.Keep(it.Unit)
	}
	s.outbox.Accept(*it, now, now)
}

// sizeOf is the memory that a unit takes while it waits.
func (s *Shaper[T]) sizeOf(it *item[T]) int64 {
	size := it.Cost.Bytes
	if s.hooks.Size != nil {
		size = max(0, s.hooks.Size(it.Unit))
	}
	return arith.Add(size, fairqueue.UnitOverhead[T]())
}

// memoryBeside is the most that the queue may hold if it is to take this unit
// too. Units on their way out count, and any one unit fits if nothing else is held.
func (s *Shaper[T]) memoryBeside(it *item[T]) int64 {
	outside := s.outbox.size
	if s.driver.Held != nil {
		outside += s.driver.Held()
	}
	asked := s.config.Queue
	most := arith.Add(max(QueueMemory, asked.Bytes), arith.Mul(asked.Units, fairqueue.UnitOverhead[T]()).Floor(1))
	left := most - outside - min(it.Size, math.MaxInt64/2)
	if outside == 0 {
		return max(left, 0)
	}
	return left
}

// waitForMemory blocks a caller while the queues are full. An exempt unit
// needs no place in them, and waits only for a stalled output.
func (s *Shaper[T]) waitForMemory(it *item[T]) {
	if s.gate.closed {
		return
	}
	s.handOver()
	s.activity.waitUntil(context.Background(), &s.gate, func() bool {
		if s.gate.closed {
			return !s.queue.Waiting() && !s.outbox.closing // so that drops keep their order
		}
		return s.queue.Size() <= s.memoryBeside(it) || it.Exempt && s.outbox.size == 0
	})
}
