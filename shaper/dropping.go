package shaper

import (
	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/credit"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// passOrDrop forwards or drops each unit at once.
func (s *Shaper[T]) passOrDrop(batch []item[T]) {
	s.prefetch(batch)
	now := s.now()
	for i := range batch {
		it := &batch[i]
		if it.At != noTime {
			now = s.advance(it.At)
		}
		var k *credit.Key[backlog[T]]
		if !it.Exempt {
			k, now = s.prepare(batch[i:], now)
		}
		if k != nil || it.Exempt {
			it.Verdict = s.judge(k, it, now)
		}
		if it.Verdict != fairqueue.Undecided {
			s.counts.count(it.Cost, it.Verdict)
		}
	}
	s.callBack(batch)
	if batch[0].At == noTime {
		s.redateWritten(now, batch)
	}
}

// passOrDropRun cuts a run into what fits and what does not, on one clock reading.
func (s *Shaper[T]) passOrDropRun(run item[T]) {
	scratch := s.borrowScratch(0)
	pieces := *scratch
	now := s.now()
	if run.At != noTime {
		now = s.advance(run.At)
	}
	k := s.keyOf(&run, now)
	for more := true; more; {
		var piece, rest item[T]
		piece, rest, more = s.cutNow(k, run, &now)
		verdict := s.judge(k, &piece, now)
		if verdict != fairqueue.Pass && exhausts(run.Cost, s.room(k, algorithm.NoWait, now, now)) {
			piece, more = run, false // no later unit can pass either
		}
		piece.Verdict = verdict
		s.counts.count(piece.Cost, verdict)
		pieces, run = append(pieces, piece), rest
	}
	s.callBack(pieces)
	s.redateWritten(now, pieces)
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
func (s *Shaper[T]) judge(k *credit.Key[backlog[T]], it *item[T], now instant) fairqueue.Verdict {
	switch {
	case s.closed:
		return fairqueue.Closed
	case it.Exempt:
		return fairqueue.Pass
	case s.paused:
		return fairqueue.Paused
	case s.charged >= s.passUpTo:
		return fairqueue.QueueFull
	}
	switch due := s.admit(k, it.Cost, now, now); {
	case due == Never:
		return fairqueue.Oversize
	case due > now:
		return storeOr(fairqueue.OverRate, s.source)
	}
	return fairqueue.Pass
}
