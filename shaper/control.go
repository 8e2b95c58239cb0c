package shaper

import (
	"context"
	"errors"
	"slices"
	"time"
)

// closeGrace bounds the wait of Close for a callback, which may be stalled, or
// be the one that called Close.
const closeGrace = 500 * time.Millisecond

// Control is the part of a [Shaper] that does not depend on its type of unit.
type Control interface {
	Stats() Stats
	Update(limits ...Limit) error
	UpdateTotal(total ...Limit) error
	Reset()
	Pause()
	Resume()
}

// Capacity is the most that fits at once for one key: the least burst or count
// of the limits. It is in units, or in bytes if only bytes are limited.
func (s *Shaper[T]) Capacity() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.measure()
	return min(s.limits.capacity().In(m), s.keys.fresh.capacity().In(m))
}

// Remaining is how much fits now, measured like Capacity. With keys, it is
// what a new key would find.
func (s *Shaper[T]) Remaining() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0
	}
	all, ahead := s.outlook()
	m, now := s.measure(), s.now()
	return min(all.room(nowOrNever, now+ahead, now+ahead).In(m), s.keys.fresh.clone().room(nowOrNever, now, now).In(m))
}

// Next says how long it is until n fit, measured like Remaining, if nothing
// else passes first.
func (s *Shaper[T]) Next(n int) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, ahead := s.outlook()
	cost, now := Cost{}.with(s.measure(), int64(n)), s.now()
	return max(all.due(cost, willWait, now+ahead, now+ahead)-ahead, s.keys.fresh.clone().due(cost, willWait, now, now)) - now
}

func (s *Shaper[T]) measure() Measure {
	if s.limits.counts(Units) || s.keys.fresh.counts(Units) {
		return Units
	}
	return Bytes
}

// Update replaces [Config.Limits] and wakes what waits. A window keeps its
// counts; a bucket keeps its level, capped at the new burst, or its debt.
// Whether units can wait stays as it was at the start.
func (s *Shaper[T]) Update(limits ...Limit) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limits.purse != nil && s.hooks.Key == nil {
		return s.limits.purse.update(s.config, limits, s.mode != policing)
	}
	return s.reconfigure(limits, s.config.Total)
}

// UpdateTotal is Update for [Config.Total].
func (s *Shaper[T]) UpdateTotal(total ...Limit) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.limits.purse != nil && s.hooks.Key != nil {
		return s.limits.purse.update(Config{}, total, s.mode != policing)
	}
	return s.reconfigure(s.config.Limits, total)
}

func (s *Shaper[T]) reconfigure(limits, total []Limit) error {
	if len(total) > 0 && s.hooks.Key == nil {
		return errors.New("a total caps all keys together, and there are no keys")
	}
	config := s.config
	config.Limits, config.Total = slices.Clone(limits), slices.Clone(total)
	limits, total, err := config.resolve(s.mode != policing)
	if err != nil {
		return err
	}
	s.config.Limits, s.config.Total = config.Limits, config.Total
	s.resolved, s.resolvedTotal = limits, total
	s.queue.perFlow = config.queueSize(limits, total)

	now, onAll := s.now(), limits
	if s.hooks.Key != nil {
		s.keys.update(newSet(limits, config.Textbook).rules, now)
		onAll = total
	}
	s.limits = s.limits.successor(newSet(onAll, config.Textbook).rules, now)
	s.wakeAll()
	return nil
}

// Reset returns the limits to their starting state, full or empty. Queued
// units stay. On the caller's clock, if none are, the time starts anew too.
func (s *Shaper[T]) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resetShared()
	s.start(s.now())
	s.born = !s.config.CallerClock || s.queue.waiting()
	s.wakeAll()
}

func (s *Shaper[T]) start(now instant) {
	s.limits.reset(s.config.StartEmpty, now)
	s.keys.reset(s.config.StartEmpty, now)
	s.born = true
}

// Pause holds back every unit but the exempt ones until Resume. Those that
// cannot wait are dropped.
func (s *Shaper[T]) Pause() { s.setPaused(true) }

// Resume ends a pause.
func (s *Shaper[T]) Resume() { s.setPaused(false) }

func (s *Shaper[T]) setPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = paused
	s.wakeAll()
}

// wakeAll has everything that waits judged anew.
func (s *Shaper[T]) wakeAll() {
	if s.queue.waiting() {
		s.queue.rouse(never)
		s.queue.wakeAt = s.now()
	}
	s.sleeper.wake()
}

// Drain lets what waits out at the rate, and returns once every unit has been
// through its callback, or with the error of ctx. On the caller's clock it
// moves the time on as far as that takes.
func (s *Shaper[T]) Drain(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.CallerClock {
		s.runUntil(never - 2)
		if s.queue.waiting() {
			return errors.New("the queue never empties: the shaper is paused, or its rate too low")
		}
	}
	if !s.waitUntil(ctx, s.idle) {
		return ctx.Err()
	}
	return nil
}

// Close drops what waits, with [ReasonClosed], and everything that comes
// later. It gives callbacks that are under way half a second to return.
func (s *Shaper[T]) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.closeShared()
	if s.closed {
		return nil
	}
	s.closed = true
	for q := &s.queue; q.waiting(); {
		s.reject(s.dequeue(q.oldest.flow), ReasonClosed)
	}
	s.queue.clear()
	s.queue.freeWaiters = nil
	s.callBack(nil)
	s.sleeper.wake()
	s.notify()

	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	s.waitUntil(ctx, s.idle)
	return nil
}
