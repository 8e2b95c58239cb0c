package shaper

import (
	"unsafe"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// This file has the steps of a decision, which dropping, blocking and queueing share.

// admit charges c to k and to the total if it fits by now, and says when it fits.
func (s *Shaper[T]) admit(k *credit.Key[backlog[T]], c Cost, from, now instant) instant {
	at := algorithm.Admit(s.limitsOf(k), c, s.queue.Mode, from, now)
	if at <= now {
		s.charged += c.Units
	}
	return at
}

// limitsOf returns the limits of k with the total. They are good until the next call.
func (s *Shaper[T]) limitsOf(k *credit.Key[backlog[T]]) algorithm.Limits {
	switch {
	case s.queue.Total == nil:
		return k.Limits()
	case !k.Restricts():
		return s.queue.Total
	}
	s.pair = algorithm.Pair{First: k.Limits(), Second: s.queue.Total}
	return &s.pair
}

// allowance is how many more units may be charged, whatever the limits say.
func (s *Shaper[T]) allowance() int64 {
	if s.paused || s.closed {
		return 0
	}
	return max(0, s.passUpTo-s.charged)
}

// canCharge is also false while the output is stalled: charging units then would
// save up a burst behind it.
func (s *Shaper[T]) canCharge(now instant) bool { return s.allowance() > 0 && !s.outbox.stalled(now) }

// isNext reports whether a unit of k that fits may leave now, and would overtake nobody.
func (s *Shaper[T]) isNext(k *credit.Key[backlog[T]], now instant) bool {
	return !k.Waiting.flow().Waiting() && !s.queue.Contended() && s.canCharge(now)
}

// room is how much of a run of k may leave.
func (s *Shaper[T]) room(k *credit.Key[backlog[T]], m algorithm.Mode, from, now instant) Cost {
	if !s.isNext(k, now) {
		return Cost{}
	}
	room := s.limitsOf(k).Room(m, from, now)
	room.Units = min(room.Units, s.allowance())
	return room
}

// cut splits off as much of a run as room allows, and at least one unit. more
// says whether there is a tail.
func (s *Shaper[T]) cut(run item[T], room Cost) (head, tail item[T], more bool) {
	if s.options.Split == nil || run.Cost.Within(room) {
		return run, tail, false
	}
	head, tail = run, run
	head.Unit, tail.Unit = s.options.Split(run.Unit, room)
	head.Cost = s.costOf(&head.Unit)
	tail.Cost = run.Cost.Minus(head.Cost)
	return head, tail, tail.Cost != Cost{}
}

// cutNow cuts off what may leave a run at once, with credit from the store if it
// takes that. It moves *now on by the round trip.
func (s *Shaper[T]) cutNow(k *credit.Key[backlog[T]], run item[T], now *instant) (head, tail item[T], more bool) {
	head, tail, more = s.cut(run, s.room(k, algorithm.NoWait, *now, *now))
	if !s.needsFetch(k, head.Cost, *now) {
		return head, tail, more
	}
	*now = s.fetch([]item[T]{head}, *now)
	return s.cut(run, s.room(k, algorithm.NoWait, *now, *now))
}

// keyOf finds the key of a unit, or adds it.
func (s *Shaper[T]) keyOf(it *item[T], now instant) *credit.Key[backlog[T]] {
	k := s.keys.GetHinted(it.Hash, it.Hint)
	if k == nil {
		k = s.keys.Get(it.Hash)
	}
	if k == nil {
		var name credit.Name
		if s.keys.NeedsNames() {
			name = s.nameOf(it)
		}
		k = s.keys.Add(it.Hash, name, now)
	}
	// An overflow stands for many keys, so it has no clock of its own.
	if it.At != noTime && s.config.CallerClock && s.keyed() && !k.IsOverflow() {
		if gained := k.SetClock(it.At, now); gained && k.Waiting != nil {
			s.queue.Wake(&k.Waiting.Flow, now)
		}
	}
	it.Key = k.ID()
	return k
}

// nameOf returns text that is good until the hooks are next called.
func (s *Shaper[T]) nameOf(it *item[T]) (name credit.Name) {
	switch {
	case !s.keyed():
		return name
	case it.Verdict == fairqueue.Undecided:
		return s.aside.names[it.Hash]
	case s.hooks.Class != nil:
		name.Class = s.hooks.Class(it.Unit)
	}
	text := s.hooks.Key(it.Unit)
	name.Key = unsafe.String(unsafe.SliceData(text), len(text))
	if s.hooks.Class == nil {
		name.Class = name.Key
	}
	return name
}

// prefetch speeds up keyOf for a batch. With 50,000 keys, a pipe is a third slower without it.
func (s *Shaper[T]) prefetch(batch []item[T]) {
	if len(batch) == 1 || !s.keys.WorthPrefetching() {
		return
	}
	s.hashes = s.hashes[:0]
	for i := range batch {
		s.hashes = append(s.hashes, uint32(batch[i].Hash))
	}
	s.keys.Prefetch(s.hashes)
	for i, hint := range s.hashes {
		batch[i].Hint = hint
	}
}

// storeOr names the store as the reason for a drop while it is away, and otherwise why.
func storeOr(why fairqueue.Verdict, source *credit.Source) fairqueue.Verdict {
	if why != fairqueue.Closed && source.Away() {
		return fairqueue.StoreAway
	}
	return why
}
