package shaper

import (
	"unsafe"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
)

// A backlog joins the queued units of a key to its limits. It is the [fairqueue.Key] of their Flow.
type backlog[T any] struct {
	fairqueue.Flow[T]
	shaper *Shaper[T]
	key    *credit.Key[backlog[T]]
	// name is the key's text and then its class, in case its limits are replaced while it waits.
	name    []byte
	keySize int
}

// flow returns nil for a nil backlog.
func (b *backlog[T]) flow() *fairqueue.Flow[T] {
	if b == nil {
		return nil
	}
	return &b.Flow
}

// backlogOf returns the backlog of k, which is the key of it.
func (s *Shaper[T]) backlogOf(k *credit.Key[backlog[T]], it *item[T]) *backlog[T] {
	if k.Waiting != nil {
		return k.Waiting
	}
	var b *backlog[T]
	if n := len(s.backlogs); n > 0 {
		b, s.backlogs = s.backlogs[n-1], s.backlogs[:n-1]
	} else {
		b = &backlog[T]{shaper: s}
	}
	name := s.nameOf(it)
	b.name, b.keySize = append(b.name[:0], name.Key...), len(name.Key)
	if s.hooks.Class != nil {
		b.name = append(b.name, name.Class...)
	}
	b.key, k.Waiting = k, b
	b.Start(b, int64(unsafe.Sizeof(*b))+int64(cap(b.name))+k.Size())
	b.followLimits()
	return b
}

// followLimits derives what depends on the key's limits.
func (b *backlog[T]) followLimits() {
	s, text := b.shaper, unsafe.String(unsafe.SliceData(b.name), len(b.name))
	name := credit.Name{Key: text[:b.keySize], Class: text}
	if s.hooks.Class != nil {
		name.Class = text[b.keySize:]
	}
	s.keys.Renew(b.key, name)
	b.Most = s.config.queueSize(b.key.List(), s.source.All.List())
	if b.key.Shared() {
		b.key.OnAnswer(b.answered)
	}
}

// answered follows the store's answer for the key.
func (b *backlog[T]) answered() {
	s, now := b.shaper, b.shaper.now()
	s.queue.Wake(&b.Flow, now)
	s.queue.WakeRound(now - algorithm.CatchUp) // make up for the round trip, as for a late wake-up
	s.waiters.sleeper.Wake()
}

// Due leaves the store out. Its credit is good for milliseconds, so it is fetched only at the key's turn.
func (b *backlog[T]) Due(c Cost, from, now instant) instant {
	return b.key.LocalDue(c, b.shaper.queue.Mode, from, now)
}

// Admit has the other keys wait at the total while this key's credit is on its way,
// or it would be out of date at the key's next turn. They wait for one term at most.
func (b *backlog[T]) Admit(c Cost, from, now instant) (at instant, keepsTurn bool) {
	s, wasFetching := b.shaper, b.key.Fetching()
	at = s.admit(b.key, c, from, now)
	if at <= now || s.queue.Total == nil || !b.key.Fetching() {
		return at, false
	}
	if !wasFetching {
		s.turnKeptUntil = now + s.source.Term()
		s.fetchForRound(now)
	}
	if now >= s.turnKeptUntil {
		return at, false
	}
	return min(at, s.turnKeptUntil), true
}

// fetchForRound sends for the credit of the keys whose turns at the total are near.
func (s *Shaper[T]) fetchForRound(now instant) {
	total, turn, count := s.source.All.Estimate(now), now, 0
	for b, c := range s.queue.Round {
		turn = algorithm.Forecast(total, c, turn)
		if count++; count > lookAhead || turn > now+s.source.Term() {
			return
		}
		total.Charge(c)
		if k := b.(*backlog[T]).key; k.NeedsFetch(c, now) {
			k.Limits().Due(c, s.queue.Mode, now, now)
		}
	}
}

func (b *backlog[T]) Left(hash uint64) { b.shaper.keys.NoteQueued(b.key, hash, -1) }

func (b *backlog[T]) Retire() {
	s := b.shaper
	s.keys.Release(b.key)
	// So few are kept that a queue which has shrunk gives its memory back.
	const most, longestName = 4096, 256
	if len(s.backlogs) < most && cap(b.name) <= longestName {
		s.backlogs = append(s.backlogs, b)
	}
}
