package shaper

import (
	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// police forwards or drops each unit at once.
func (s *Shaper[T]) police(batch []item[T]) {
	s.keys.Prefetch(batch)
	now, passed := s.now(), false
	for i := range batch {
		it := &batch[i]
		if it.At != noTime {
			now = s.advance(it.At)
		}
		if s.config.Sharing.Store != nil {
			now = s.fetchCredit(batch[i:], now)
		}
		it.Verdict = s.judge(it, now)
		s.counts.receive(it.Cost)
		s.counts.count(it.Cost, it.Verdict)
		passed = passed || it.Verdict == fairqueue.Pass
	}
	s.callBack(batch)
	if passed && batch[0].At == noTime {
		s.redate(now, batch)
	}
}

// policeRun cuts a run into what fits and what does not, on one clock reading.
func (s *Shaper[T]) policeRun(run item[T]) {
	scratch := s.borrowScratch(0)
	pieces := *scratch
	now := s.now()
	if run.At != noTime {
		now = s.advance(run.At)
	}
	s.counts.receive(run.Cost)
	for more := true; more; {
		if s.config.Sharing.Store != nil {
			first, _, _ := s.cut(run, Cost{})
			now = s.limits.Prepare(first.Cost, now)
		}
		piece := run
		room := s.limits.Room(algorithm.NoWait, now, now)
		spent := exhausts(run.Cost, room)
		if more = false; !spent {
			piece, run, more = s.cut(run, room)
		}
		piece.Verdict = s.judge(&piece, now)
		if spent && piece.Verdict == fairqueue.Oversize {
			piece.Verdict = s.blame(fairqueue.OverRate) // it is the run that is large, not its units
		}
		s.counts.count(piece.Cost, piece.Verdict)
		pieces = append(pieces, piece)
	}
	s.callBack(pieces)
	s.redate(now, pieces)
	*scratch = pieces
	s.returnScratch(scratch)
}

// exhausts reports whether a run needs some of a measure that has no room left.
func exhausts(run, room Cost) bool {
	for _, m := range limit.Measures {
		if room.In(m) == 0 && run.In(m) > 0 {
			return true
		}
	}
	return false
}

// judge charges a unit that cannot wait, or says why not.
func (s *Shaper[T]) judge(it *item[T], now instant) fairqueue.Verdict {
	switch {
	case s.gate.closed:
		return fairqueue.Closed
	case it.Exempt:
		return fairqueue.Pass
	case s.gate.paused:
		return fairqueue.Paused
	case s.windowRoom() == 0:
		return fairqueue.QueueFull
	}
	it.Key = s.keyOf(it, now)
	switch due := algorithm.Admit(s.keys.All(it.Key), it.Cost, algorithm.NoWait, now, now); {
	case due == Never:
		return fairqueue.Oversize
	case due > now:
		return s.blame(fairqueue.OverRate)
	}
	s.counts.charged += it.Cost.Units
	return fairqueue.Pass
}

// cut splits off as much of a run as room allows, and at least one unit. more
// says whether there is a tail.
func (s *Shaper[T]) cut(run item[T], room Cost) (head, tail item[T], more bool) {
	if run.Cost.Within(room) {
		return run, tail, false
	}
	head, tail = run, run
	head.Unit, tail.Unit = s.driver.Split(run.Unit, room)
	head.Cost = s.costOf(&head.Unit)
	tail.Cost = run.Cost.Minus(head.Cost)
	return head, tail, tail.Cost != Cost{}
}
