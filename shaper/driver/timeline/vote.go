package timeline

import "time"

const (
	// fewVotes is the least lead on which a jump back is believed while more
	// input may come. Late items come in twos and threes by chance.
	fewVotes = 4
	// sureVotes is the lead on which it is believed without waiting for more. A
	// shorter burst of late items is thus told from a jump.
	sureVotes = maxStrays
	// fallVotes is what a stamp counts against a new course if it is behind even
	// that. As for strays, the new course is lost if more than one in five is.
	fallVotes = 4
	// pauseVotes is the lead that decides a step ahead. It is small, because
	// in a sparse log every item is such a step.
	pauseVotes = 2
)

// A vote decides whether a stamp that is out of step began a new course. Each
// later stamp either follows it or keeps to the old course. All are given as
// times on the clock.
type vote struct {
	isOpen bool
	first  int64 // the one that is out of step
	from   int64 // the clock's latest time, then

	old, last int64 // where the old course and the new have got to
	lead      int   // of the new course
	cast      int
	isOpposed bool
	isOver    bool // no later stamp could tell more

	next          int // the index of the first waiting entry that has not voted
	isFirstQueued bool
}

func (v *vote) isBack() bool { return v.first < v.from }

func (v *vote) countAhead(at, slack int64) {
	if at >= v.first-slack {
		v.lead++
	} else if at >= v.old-slack { // a stamp behind both courses says nothing
		v.lead--
		v.isOpposed = true
	}
	v.isOver = v.lead == pauseVotes || v.lead == -pauseVotes || v.cast == 2*fewVotes
}

func (v *vote) countBack(at, slack int64) {
	// A burst of late items may climb to the old course by chance, but not for long.
	hasCaughtUp := at <= v.last+slack && v.lead >= 2*fewVotes
	switch isBehind := at < v.old-slack; {
	case isBehind && at >= v.last-slack:
		v.last = at
		v.lead++
	case isBehind:
		v.last = at
		v.lead -= fallVotes
	case at <= v.old+slack && !hasCaughtUp:
		v.old = max(v.old, at)
		v.lead--
	default: // the new course has caught up with the old, or a pause has left both behind
		v.isOver = true
	}
	v.isOver = v.isOver || v.lead <= 0 || v.lead == sureVotes || v.cast == 2*sureVotes
}

// An urgency says how long a vote may go on.
type urgency uint8

const (
	whenSure urgency = iota
	forNow           // the waiting entries must go, but more may come
	forGood
)

// isCarried reports whether the stamps so far have followed the first.
func (v *vote) isCarried(when urgency) bool {
	switch {
	case !v.isBack() && v.cast == 0 && when == forNow:
		// After silence a step ahead is a pause, unless no time zone could explain it.
		return v.first <= max(v.from, time.Now().UnixNano())+int64(24*time.Hour)
	case !v.isBack():
		return v.lead > 0 || !v.isOpposed
	case v.last < v.first: // stamps that keep falling are on no course
		return false
	case when == forGood && !v.isOver:
		return v.lead > 1
	}
	return v.lead >= fewVotes
}

// settle queues the waiting entries, as far as the votes on them are decided.
func (s *Sorter[T]) settle(when urgency) {
	for v := &s.vote; len(s.waiting) > 0; {
		if head := s.waiting[0]; !v.isOpen {
			if s.queueInStep(head) {
				s.waiting = s.waiting[1:]
				continue
			}
			at := head.stamp + s.offsetOf(head)
			*v = vote{isOpen: true, first: at, last: at, from: s.latest, old: s.latest, next: 1}
			if v.isBack() {
				v.lead = 1
			}
		}
		for ; v.next < len(s.waiting) && !v.isOver; v.next++ {
			s.cast(s.waiting[v.next])
		}
		switch {
		case !v.isOver && when == whenSure:
			return
		case !v.isOver && when == forNow && !v.isCarried(when):
			s.queueUndecided()
		default:
			s.closeVote(v.isCarried(when))
		}
	}
}

func (s *Sorter[T]) cast(e entry[T]) {
	if e.stamp == noStamp {
		return
	}
	at := e.stamp + s.offset
	if !s.isNear(at, s.vote.last) { // to follow the new course counts for more than to have a course of one's own
		at = e.stamp + s.offsetOf(e)
	}
	if s.vote.cast++; s.vote.isBack() {
		s.vote.countBack(at, s.slack)
	} else {
		s.vote.countAhead(at, s.slack)
	}
}

// queueUndecided lets the waiting entries go, and keeps the vote open for the
// next ones. So a jump is found in a live input that brings one item at a time.
func (s *Sorter[T]) queueUndecided() {
	for _, e := range s.waiting {
		if !s.queueInStep(e) {
			s.queueStray(e)
		}
	}
	s.waiting, s.vote.next, s.vote.isFirstQueued = nil, 0, true
}

func (s *Sorter[T]) closeVote(carried bool) {
	v, head := &s.vote, s.waiting[0]
	v.isOpen = false
	switch stamp := v.first - s.offset; {
	case !carried:
	case v.isBack():
		s.jump = jump{from: v.from - s.offset, to: stamp, oldOffset: s.offset}
		s.offset += v.from - v.first
		if s.isOneClock() {
			s.applyJumpToKeys()
		}
	case s.mayReturn() && s.isNear(stamp+s.jump.oldOffset, s.latest):
		s.offset, s.jump = s.jump.oldOffset, jump{}
		s.keys.offset = min(s.keys.offset, s.offset)
	default:
		s.latest = min(v.first, horizon)
	}
	if v.isFirstQueued {
		return
	}
	if s.waiting = s.waiting[1:]; carried {
		s.queueOnCourse(head, s.offsetOf(head))
	} else {
		s.queueStray(head)
	}
}

// A jump is a lasting jump back, from one stamp to another.
type jump struct{ from, to, oldOffset int64 }

// mayReturn reports whether the stamps are still behind where they last jumped
// back from. A step to where the old course would now be is then no pause.
func (s *Sorter[T]) mayReturn() bool { return s.latest-s.offset < s.jump.from }

// isFromBeforeJump reports whether a stamp was made before the last jump back,
// and has come after it but within the slack.
func (s *Sorter[T]) isFromBeforeJump(stamp int64) bool {
	return s.mayReturn() && s.isNear(stamp, s.jump.from) &&
		s.isNear(stamp+s.jump.oldOffset, s.latest) && !s.isNear(stamp+s.offset, s.latest)
}
