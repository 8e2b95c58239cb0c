package shaper

import (
	"context"
	"time"
)

// delivery carries verdicts from the queue to the callbacks. One goroutine at
// a time forwards, which keeps the order: a caller of Handle if nobody else
// is at it, and otherwise the pump.
type delivery[T any] struct {
	outbox, spareOutbox  []item[T]
	drops, spareDrops    []item[T]
	since                instant // when the first unit in the outbox was charged
	outboxDue, oldestDue instant // when it was due; and the first of all that have yet to be written
	footprint            int64   // of the outbox and of the units being forwarded
	lastDue              instant // when the latest unit was due to leave the queue

	busy    bool // somebody is forwarding
	callers int  // other goroutines that hold units: in Drop, or blocked

	pumping bool
	pumpAt  instant       // when the pump will next look
	changed chan struct{} // closed after a delivery, if anybody waits for one
}

// flowing reports whether units may be charged. Charging them while the
// output is stalled would save up a burst behind it.
func (s *Shaper[T]) flowing(now instant) bool {
	d := &s.delivery
	return !s.paused && (d.footprint == 0 || now-d.oldestDue <= catchUp)
}

func (s *Shaper[T]) callerDelivers() bool {
	return !s.delivery.busy && (!s.config.Async || s.config.CallerClock)
}

func (s *Shaper[T]) accept(it *item[T], due, now instant) {
	d := &s.delivery
	if d.footprint == 0 {
		d.oldestDue = due
	}
	if len(d.outbox) == 0 {
		d.since, d.outboxDue = now, due
	}
	d.outbox, d.footprint = append(d.outbox, *it), d.footprint+it.footprint
	s.tally.count(it.cost, "")
}

func (s *Shaper[T]) reject(it item[T], why Reason) {
	why = s.blame(why)
	it.reason = why
	s.delivery.drops = append(s.delivery.drops, it)
	s.tally.count(it.cost, why)
}

// handOver does a caller's share of the delivering, and leaves the rest to the pump.
func (s *Shaper[T]) handOver() {
	if s.callerDelivers() {
		s.deliver()
	} else {
		s.callBack(nil)
	}
	s.startPump()
}

// deliver forwards what is in the outbox. The lock is held, except in callbacks.
func (s *Shaper[T]) deliver() {
	d := &s.delivery
	if len(d.outbox) == 0 {
		s.callBack(nil)
		return
	}
	batch, since, size := d.outbox, d.since, d.footprint
	d.outbox, d.busy = d.spareOutbox, true
	s.callBack(batch)
	if s.hooks.Flush != nil {
		s.settle(since, batch, d.outbox)
	}
	clear(batch)
	d.spareOutbox, d.busy = batch[:0], false
	d.footprint, d.oldestDue = d.footprint-size, d.outboxDue
	s.notify()
}

// callBack reports the drops, first so that a stalled output holds up none, and then forwards batch.
func (s *Shaper[T]) callBack(batch []item[T]) {
	d := &s.delivery
	if drops := d.drops; len(drops) > 0 {
		d.drops, d.spareDrops = d.spareDrops, nil
		d.callers++
		s.mu.Unlock()
		for i := range drops {
			s.hooks.Drop(drops[i].unit, drops[i].reason)
		}
		clear(drops)
		s.mu.Lock()
		d.spareDrops = drops[:0]
		d.callers--
		s.notify()
	}
	if len(batch) > 0 {
		s.mu.Unlock()
		for i := range batch {
			s.hooks.Forward(batch[i].unit)
		}
		if s.hooks.Flush != nil {
			s.hooks.Flush()
		}
		s.mu.Lock()
	}
}

// yieldToOutput gives an output that has fallen behind a moment to catch up,
// so that a hiccup, or a flood that the limits allow, costs no units.
func (s *Shaper[T]) yieldToOutput() {
	const grace, ahead = 50 * time.Millisecond, 1 << 20
	d := &s.delivery
	behind := s.now() - d.oldestDue
	if d.footprint > 0 && behind < grace && (behind > catchUp/2 || d.footprint > ahead) {
		ctx, cancel := context.WithTimeout(context.Background(), grace-behind)
		defer cancel()
		s.waitUntil(ctx, func() bool { return d.footprint == 0 })
	}
}

// idle reports whether every unit received has been through its callback.
func (s *Shaper[T]) idle() bool {
	d := &s.delivery
	return !s.queue.waiting() && d.footprint == 0 && d.callers == 0 && !d.pumping
}

// waitUntil waits, without the lock, for a delivery that makes done true.
func (s *Shaper[T]) waitUntil(ctx context.Context, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		if s.delivery.changed == nil {
			s.delivery.changed = make(chan struct{})
		}
		changed := s.delivery.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return true
}

func (s *Shaper[T]) notify() {
	if s.delivery.changed != nil {
		close(s.delivery.changed)
		s.delivery.changed = nil
	}
}
