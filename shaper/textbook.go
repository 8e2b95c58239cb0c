package shaper

import "time"

// The classic listings look at the balance before a unit and not at its cost.
// These meters report a load that is below capacity exactly when they pass it.

// textbookBucket passes a unit on any part of a token.
type textbookBucket struct{ bucket }

func (b *textbookBucket) advance(s *state, now instant) int64 {
	load := b.bucket.advance(s, now)
	if load > 0 && s.carry > 0 {
		return load - 1
	}
	return load
}

// textbookSliding opens a window at the first unit more than a period after
// the last one opened, and passes a unit unless the estimate is above count.
type textbookSliding struct {
	count  int64
	period time.Duration
}

func (w *textbookSliding) advance(s *state, now instant) int64 {
	s.at = max(s.at, now)
	switch {
	case s.end == 0:
		s.carry, s.end = w.count, plus(s.at, w.period)
	case s.at > s.end:
		s.carry, s.used, s.end = s.used, 0, plus(s.at, w.period)
	}
	return plus(product(s.carry, s.end-s.at).ceil(int64(w.period)), s.used) - 1
}

// fallsTo is an upper bound: the listing's past fades only as units arrive.
func (w *textbookSliding) fallsTo(s *state, _ int64) instant {
	return plus(s.end, w.period)
}
