package shaper

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// An outbox carries judged units from the queue to the callbacks. One goroutine
// at a time forwards, which keeps the order: a caller of Handle if nobody else
// is at it, and otherwise the pump.
type outbox[T any] struct {
	counts *counts
	source *credit.Source

	passed, sparePassed   []item[T]
	dropped, spareDropped []item[T]

	size      int64   // the memory of passed, and of the units being forwarded
	chargedAt instant // when the first of passed was charged
	firstDue  instant // when it was free to leave
	oldestDue instant // the same, for the first unit that has yet to be written

	forwarding bool // somebody is in Forward or Flush
	closing    bool // Close is dropping the queue
}

// Accept implements [fairqueue.Output].
func (o *outbox[T]) Accept(it item[T], due, now instant) {
	if o.size == 0 {
		o.oldestDue = due
	}
	if len(o.passed) == 0 {
		o.chargedAt, o.firstDue = now, due
	}
	it.Verdict = fairqueue.Pass
	o.passed = append(o.passed, it)
	o.size += it.Size
	o.counts.count(it.Cost, fairqueue.Pass)
}

// Reject implements [fairqueue.Output].
func (o *outbox[T]) Reject(it item[T], why fairqueue.Verdict) {
	it.Verdict = storeOr(why, o.source)
	o.dropped = append(o.dropped, it)
	o.counts.count(it.Cost, it.Verdict)
}

// stalled reports whether a write is overdue by more than a bucket can catch up.
func (o *outbox[T]) stalled(now instant) bool {
	return o.size > 0 && now-o.oldestDue > algorithm.CatchUp
}

// callerDelivers reports whether the caller of Handle will itself forward what
// is in the outbox, before it returns.
func (s *Shaper[T]) callerDelivers() bool {
	return !s.outbox.forwarding && (!s.options.Async || s.config.CallerClock)
}

// handOver does a caller's share of the delivering, and leaves the rest to the pump.
func (s *Shaper[T]) handOver() {
	defer s.startPump() // also after a panic in a callback
	if s.callerDelivers() {
		s.deliver()
	} else {
		s.reportDrops()
	}
}

// deliver empties the outbox, unless somebody else is forwarding. Drops go
// first, so that a stalled output holds up none of them.
func (s *Shaper[T]) deliver() {
	o := &s.outbox
	if len(o.passed) == 0 || o.forwarding {
		s.reportDrops()
		return
	}
	batch, since, size := o.passed, o.chargedAt, o.size
	o.passed, o.forwarding = o.sparePassed, true
	// Each step is deferred, so that a panic in one callback skips none of them.
	defer func() {
		s.redateWritten(since, batch, o.passed)
		clear(batch)
		o.sparePassed, o.forwarding = batch[:0], false
		o.size -= size
		o.oldestDue = o.firstDue
		s.activity.changed.Broadcast()
	}()
	defer s.callBack(batch)
	s.reportDrops()
}

// reportDrops hands the dropped units in the outbox to their callback.
func (s *Shaper[T]) reportDrops() {
	o := &s.outbox
	batch := o.dropped
	if len(batch) == 0 {
		return
	}
	o.dropped, o.spareDropped = o.spareDropped, nil
	s.callBack(batch)
	clear(batch)
	o.spareDropped = batch[:0]
	s.activity.changed.Broadcast()
}

// yieldToOutput gives an output that has fallen behind a moment to catch up,
// so that a hiccup, or a flood that the limits allow, costs no units.
func (s *Shaper[T]) yieldToOutput() {
	const (
		grace   = 50 * time.Millisecond // longer than a busy scheduler holds a thread back
		backlog = 1 << 20               // bytes: far below QueueMemory, where drops begin
	)
	o := &s.outbox
	if o.size == 0 {
		return
	}
	if late := s.now() - o.oldestDue; late < grace && (late > algorithm.CatchUp/2 || o.size > backlog) {
		s.awaitFor(grace-late, func() bool { return o.size == 0 })
	}
}
