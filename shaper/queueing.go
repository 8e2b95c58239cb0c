package shaper

import (
	"context"
	"math"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/frontend"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// enqueue forwards the units that fit now, and queues or drops the others.
func (s *Shaper[T]) enqueue(batch []item[T]) {
	if s.outbox.closing && s.config.Block && s.driven {
		// A front end saves its drops, so these must come after those of the queue.
		s.waitUntil(context.Background(), func() bool { return !s.outbox.closing })
	}
	s.prefetch(batch)
	if s.options.Async && !s.config.CallerClock {
		s.yieldToOutput()
	}
	now := s.now()
	for i := range batch {
		it := &batch[i]
		if it.At != noTime {
			now = s.advance(it.At)
		}
		it.Size = s.sizeOf(it)
		if s.config.Block && s.memoryBeside(it.Size) < s.queue.Size() {
			s.waitForMemory(it.Size, it.Exempt)
			now = s.now()
		}
		if s.nextEvent() <= now {
			s.release(now)
		}
		var k *credit.Key[backlog[T]]
		switch {
		case it.Exempt:
			s.offer(nil, it, now)
		case s.options.Split != nil:
			now = s.offerRun(*it, now)
		default:
			if k, now = s.prepare(batch[i:], now); k != nil {
				s.offer(k, it, now)
			} else if it.Verdict != fairqueue.Undecided {
				s.outbox.Reject(*it, it.Verdict)
			}
		}
	}
	s.release(now)
	s.handOver()
}

// offer passes, queues or drops one unit. k is nil if it is exempt.
func (s *Shaper[T]) offer(k *credit.Key[backlog[T]], it *item[T], now instant) {
	var flow *fairqueue.Flow[T]
	if k != nil {
		flow = k.Waiting.flow()
	}
	switch {
	case s.closed:
		s.outbox.Reject(*it, fairqueue.Closed)
	case k != nil && s.isNext(k, now) && s.admit(k, it.Cost, now, now) <= now:
		s.accept(it, now)
	case !s.config.Block && !s.queue.MakeRoom(flow, it.Cost, s.memoryBeside(it.Size), now):
		s.outbox.Reject(*it, fairqueue.QueueFull)
	case it.Exempt:
		s.accept(it, now)
	default:
		flow = s.backlogOf(k, it).flow()
		s.keys.NoteQueued(k, it.Hash, 1)
		it.Unit = s.hooks.Keep(it.Unit)
		s.queue.Push(flow, it, now)
	}
}

// offerRun offers what fits now as one piece, and then single units. Once the
// queue has no place for another, the rest is dropped as one piece.
func (s *Shaper[T]) offerRun(run item[T], now instant) instant {
	k := s.keyOf(&run, now)
	for more := true; more; {
		piece, smallestUnit := run, limit.Min(run.Cost, Cost{Units: 1, Bytes: 1})
		if more = !s.closed && (s.queue.DropOldest || k.Waiting.flow().HasRoom(smallestUnit)); more {
			piece, run, more = s.cutNow(k, run, &now)
		}
		piece.Size = s.sizeOf(&piece)
		s.offer(k, &piece, now)
	}
	return now
}

// accept passes a unit that did not have to wait. It is copied only if
// somebody else will deliver it.
func (s *Shaper[T]) accept(it *item[T], now instant) {
	if !s.callerDelivers() {
		it.Unit = s.hooks.Keep(it.Unit)
	}
	s.outbox.Accept(*it, now, now)
}

// release lets go of the queued units whose time has come.
func (s *Shaper[T]) release(now instant) {
	if s.canCharge(now) {
		s.queue.Release(int(min(s.allowance(), fairqueue.BatchSize)), now)
	}
	s.queue.Expire(now)
}

// nextEvent is when release next has something to do.
func (s *Shaper[T]) nextEvent() instant {
	if s.allowance() == 0 {
		return s.queue.NextExpiry()
	}
	return min(s.queue.NextRelease(), s.queue.NextExpiry())
}

// sizeOf is the memory that a unit takes while it waits.
func (s *Shaper[T]) sizeOf(it *item[T]) int64 {
	size := it.Cost.Bytes
	if s.hooks.Size != nil {
		size = max(0, s.hooks.Size(it.Unit))
	}
	return arith.Add(size, fairqueue.UnitOverhead[T]())
}

// memoryBeside is the most that the queue may hold if it is to take a unit of this
// size too. Units on their way out count, and any one unit fits if nothing else is held.
func (s *Shaper[T]) memoryBeside(size int64) int64 {
	outside := s.outbox.size
	if s.options.Held != nil {
		outside += s.options.Held()
	}
	asked := s.config.Queue
	most := arith.Add(max(frontend.QueueMemory, asked.Bytes), arith.Mul(asked.Units, fairqueue.UnitOverhead[T]()).Floor(1))
	left := most - outside - min(size, math.MaxInt64/2)
	if outside == 0 {
		return max(left, 0)
	}
	return left
}

// waitForMemory blocks a caller while the queues are full. An exempt unit
// needs no place in them, and waits only for a stalled output.
func (s *Shaper[T]) waitForMemory(size int64, exempt bool) {
	if s.closed {
		return
	}
	s.handOver()
	s.waitUntil(context.Background(), func() bool {
		if s.closed {
			return !s.queue.Waiting() && !s.outbox.closing // so that drops keep their order
		}
		// Waiting for room to spare lets the caller bring many units at each wake-up.
		room := s.memoryBeside(size)
		return s.queue.Size() <= room-room/256 || exempt && s.outbox.size == 0
	})
}
