package linerate

// A scarcity measures how far units without a time outnumber those with one.
// Stack traces do not count: indented lines, and the lines next to them.
type scarcity struct {
	score    int
	first    unit // where the score last rose from zero
	previous lineKind
}

type lineKind uint8

const (
	otherLine lineKind = iota
	indentedLine
	countedLine
)

// A timed unit makes up for untimedPerTimed others. The times are too scarce at
// a score of maxScarcity, or of maxFinalScarcity at the end of input.
const (
	untimedPerTimed  = 4
	maxScarcity      = 200
	maxFinalScarcity = 20
)

func (s *scarcity) noteTimed() {
	s.score = max(0, s.score-untimedPerTimed)
	s.previous = otherLine
}

func (s *scarcity) noteUntimed(u unit, indented bool) {
	switch {
	case indented && s.previous == countedLine:
		s.score--
		s.previous = indentedLine
	case indented:
		s.previous = indentedLine
	case s.previous == indentedLine:
		s.previous = otherLine
	default:
		if s.score == 0 {
			s.first = u
		}
		s.score++
		s.previous = countedLine
	}
}

func (q *sequencer) checkScarcity(most int) error {
	if q.scarcity.score < most || q.stopped.Load() {
		return nil
	}
	q.scarcity.score = 0
	if q.tolerates(ErrFewTimes) {
		return nil
	}
	return &LineError{q.scarcity.first.line, ErrFewTimes}
}
