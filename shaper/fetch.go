package shaper

import (
	"strings"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/frontend"
)

// This file gets shared credit for units that could be dropped. Those that block
// send for it as they wait.

// lookAhead is the most units whose keys go to the store in one round trip.
const lookAhead = 1024

// prepare returns the key of the first unit of batch, with the credit that it needs,
// and the time to judge it at. It returns nil if the unit has been set aside instead.
func (s *Shaper[T]) prepare(batch []item[T], now instant) (*credit.Key[backlog[T]], instant) {
	it := &batch[0]
	k := s.keyOf(it, now)
	if k.Shared() || s.source.All.Shared() {
		switch needsFetch := s.needsFetch(k, it.Cost, now); {
		case s.options.AsyncStore && it.Verdict != fairqueue.Undecided && (needsFetch || len(s.aside.names) > 0):
			s.setAside(it)
			return nil, now
		case needsFetch:
			now = s.fetch(batch, now)
			k = s.keyOf(it, now) // the lock was let go
		}
	}
	if k.IsOverflow() {
		s.counts.overflowed++
	}
	return k, now
}

// needsFetch reports whether c could leave now, but only after a round trip to the store.
func (s *Shaper[T]) needsFetch(k *credit.Key[backlog[T]], c Cost, now instant) bool {
	total := &s.source.All
	if s.config.Block || !k.NeedsFetch(c, now) && !total.NeedsFetch(c, now) {
		return false
	}
	// Credit for one is leased in vain while the other refuses.
	return s.isNext(k, now) && k.MayFit(c, now) && total.MayFit(c, now)
}

// fetch gets the credit that the first unit of batch lacks, and returns the time to judge it at.
func (s *Shaper[T]) fetch(batch []item[T], now instant) instant {
	if s.excess == queued {
		s.handOver() // the outbox may point into the caller's buffers
	}
	it := &batch[0]
	// During a round trip for the key's lease or the total's, the other may be
	// spent or may close. So this ends only when both are in hand, or one is refused.
	for {
		k, lacking := s.keyOf(it, now), &s.source.All
		if !s.needsFetch(k, it.Cost, now) {
			return now
		}
		if k.NeedsFetch(it.Cost, now) {
			now = s.fetchForKeys(batch, now)
			lacking = &s.keyOf(it, now).Set
		}
		if now = lacking.Fetch(it.Cost, now); lacking.NeedsFetch(it.Cost, now) {
			return now
		}
	}
}

// fetchForKeys gets credit for the keys of the next units, in one round trip.
func (s *Shaper[T]) fetchForKeys(batch []item[T], now instant) instant {
	for i := range batch[:min(len(batch), lookAhead)] {
		if it := &batch[i]; !it.Exempt {
			if k := s.keyOf(it, now); s.isNext(k, now) {
				k.Expect(it.Cost, now)
			}
		}
	}
	return s.source.FetchExpected(now)
}

// aside is the units that wait for the store under [frontend.Options.AsyncStore].
type aside[T any] struct {
	items   []item[T]
	size    int64
	judging bool // a goroutine has them
	// names are those of their keys, as the hooks belong to the caller of Handle.
	// While there are any, later units with shared limits must follow them.
	names map[uint64]credit.Name
}

// setAside keeps a unit for the goroutine that waits for the store, or drops it if too many wait.
func (s *Shaper[T]) setAside(it *item[T]) {
	a, kept := &s.aside, *it
	kept.Size = s.sizeOf(it)
	if arith.Add(a.size, kept.Size) > frontend.QueueMemory/4 {
		it.Verdict = fairqueue.StoreAway
		return
	}
	if a.names == nil {
		a.names = map[uint64]credit.Name{}
	}
	name := s.nameOf(it)
	a.names[it.Hash] = credit.Name{Key: strings.Clone(name.Key), Class: strings.Clone(name.Class)}
	it.Verdict, kept.Verdict = fairqueue.Undecided, fairqueue.Undecided
	kept.Unit = s.hooks.Keep(it.Unit)
	a.items, a.size = append(a.items, kept), a.size+kept.Size
}

// startAside comes after a batch's callbacks, so that no unit which was set aside overtakes one that passed.
func (s *Shaper[T]) startAside() {
	if a := &s.aside; len(a.items) > 0 && !a.judging {
		a.judging = true
		s.activity.callers++
		go s.judgeAside()
	}
}

func (s *Shaper[T]) judgeAside() {
	s.mu.Lock()
	defer s.leave()
	a := &s.aside
	for len(a.items) > 0 {
		batch := a.items
		a.items, a.size = nil, 0
		s.handle(batch)
		// Keep only the names that are still needed, or a long flood of new keys would pile up.
		names := make(map[uint64]credit.Name, len(a.items))
		for i := range a.items {
			names[a.items[i].Hash] = a.names[a.items[i].Hash]
		}
		a.names = names
	}
	a.judging = false
}
