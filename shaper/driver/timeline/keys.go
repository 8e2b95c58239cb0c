package timeline

import "hash/maphash"

// A keyClock lets a key keep a course of its own, as a host does whose clock
// differs from the others'. Each stray of the key starts such a course, and the
// key keeps it for as long as its stamps fit it better than the common one.
//
// A key's own time is its stamp plus keyClocks.offset plus its shift.
type keyClock struct {
	latest int64 // of its own times, or noStamp
	lag    int64 // how far its last own time was behind the clock

	// These are zero on the common course.
	skew  int64 // added to the offset, it puts the key's stamps on the clock
	shift int64
	since int64 // the clock's time when the course started
}

// generationSize bounds the keyClocks to some 12 MB. A key that has been silent
// for that many others starts afresh.
const generationSize = 1 << 16

// keyClocks keeps the clocks of recent keys, by hash. When the young generation
// is full, the old one is forgotten, and the young one takes its place.
type keyClocks struct {
	seed       maphash.Seed
	young, old *generation

	// offset leaves out a jump back until some key's own stamps have made it.
	// Where the logs of different keys are joined, none has.
	offset int64
}

// A generation's memory is reused, so that a stream of new keys makes no garbage.
type generation struct {
	index  map[uint64]int32
	clocks [generationSize]keyClock
}

func (c *keyClocks) clockOf(key []byte) *keyClock {
	if c.young == nil {
		c.seed = maphash.MakeSeed()
		c.young, c.old = &generation{index: map[uint64]int32{}}, &generation{index: map[uint64]int32{}}
	}
	hash := maphash.Bytes(c.seed, key)
	if i, ok := c.young.index[hash]; ok {
		return &c.young.clocks[i]
	}
	k := keyClock{latest: noStamp}
	if i, ok := c.old.index[hash]; ok {
		k = c.old.clocks[i]
	}
	if len(c.young.index) == generationSize {
		clear(c.old.index)
		c.old, c.young = c.young, c.old
	}
	i := int32(len(c.young.index))
	c.young.index[hash], c.young.clocks[i] = i, k
	return &c.young.clocks[i]
}

// isOneClock reports whether items are emitted with the clock's time, and not their key's.
func (s *Sorter[T]) isOneClock() bool { return s.keys.young == nil || s.SharedClock }

func (s *Sorter[T]) applyJumpToKeys() {
	s.keys.offset = s.offset
	s.report(s.onJump, s.jump.from, s.jump.to)
}

func (s *Sorter[T]) isOnOwnCourse(e entry[T]) bool {
	if e.key == nil || e.key.skew == 0 {
		return false
	}
	common := e.stamp + s.offset
	own := common + e.key.skew
	// A key whose own stamps went back is more likely late than on another clock.
	// A step ahead from there is no pause.
	return distance(own, s.latest) < distance(common, s.latest) && (e.key.shift <= 0 || s.isNear(own, s.latest))
}

// moveKey gives a key a stamp that is believed. It reports whether the item's
// order among those before it matters.
func (s *Sorter[T]) moveKey(e entry[T], at, offset int64) (lag int64, needsSorting bool) {
	k := e.key
	if k == nil {
		return 0, true
	}
	if offset != s.offset+k.skew {
		k.skew, k.shift = 0, 0
	}
	ownTime := func() int64 { return e.stamp + min(s.keys.offset, offset-k.skew) + k.shift }
	if s.keys.offset < offset-k.skew && s.mayReturn() && ownTime() < k.latest-s.slack {
		s.applyJumpToKeys()
	}
	own := ownTime()
	needsSorting = s.SharedClock || own < k.latest
	k.latest, k.lag = max(k.latest, own), at-own
	return k.lag, needsSorting
}

// startOwnCourse gives a key a stray. The stray keeps its own time if that lies
// between the key's latest and the present. A key's first stamp is never at fault.
func (s *Sorter[T]) startOwnCourse(e entry[T]) (lag int64, isBelieved bool) {
	k := e.key
	if k == nil {
		return 0, false
	}
	isNew := k.latest == noStamp
	if isNew {
		k.lag = s.offset - s.keys.offset
	}
	own, present := e.stamp+s.keys.offset+k.shift, max(k.latest, s.latest-k.lag)
	carriesOn := k.latest-s.slack <= own && own <= present+s.slack
	if !carriesOn {
		own = present
	}
	// Stamps that keep falling would start one course after another, while the clock stands still.
	if k.skew == 0 || k.since < s.latest {
		k.skew, k.shift, k.since = s.latest-s.offset-e.stamp, own-s.keys.offset-e.stamp, s.latest
	}
	k.latest, k.lag = max(k.latest, own), s.latest-own
	return k.lag, isNew || carriesOn && !s.SharedClock
}
