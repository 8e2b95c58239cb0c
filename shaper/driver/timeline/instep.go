package timeline

// In most logs nearly every stamp is within the slack of the latest, and its
// key's clock has no offset and no lag. The stamp is then its own rank, and all
// that the clock has to do is to remember it. Finding a clock takes two cache
// misses, so those stamps are noted many at a time, and the misses overlap.

// notesPerBatch is enough to keep the processor's loads busy.
const notesPerBatch = 256

// inStepKeys holds the stamps that have yet to reach their clocks.
type inStepKeys struct {
	// irregular has a bit set, by hash, for each key that has had a stamp out of step.
	irregular [64]uint64

	notes  [notesPerBatch]note
	queued int
}

type note struct {
	hash  uint64
	at    int64
	clock *clock
}

func (k *inStepKeys) bit(hash uint64) (word *uint64, mask uint64) {
	return &k.irregular[hash/64%uint64(len(k.irregular))], 1 << (hash % 64)
}

// addInStep takes an item without looking at its key's clock, if it can.
// Otherwise it leaves that clock up to date.
func (s *Sorter[T]) addInStep(hash uint64, at int64, item T) (added bool) {
	k := s.inStepKeys
	word, mask := k.bit(hash)
	if *word&mask != 0 {
		return false
	}
	// If this stamp confirms a leap, the latest rank moves, and may leave it out of step.
	if s.added > 0 && !s.inStep(at) || len(s.leaps) > 0 {
		*word |= mask
	}
	if *word&mask != 0 || s.added == 0 || at < s.released || at == horizon {
		s.updateClocks()
		return false
	}
	s.added++
	s.latest = max(s.latest, at)
	s.lastRank = at
	s.held.Push(at, lagged[T]{0, item})
	k.notes[k.queued] = note{hash: hash, at: at}
	if k.queued++; k.queued == notesPerBatch {
		s.updateClocks()
	}
	return true
}

func (s *Sorter[T]) updateClocks() {
	k := s.inStepKeys
	notes := k.notes[:k.queued]
	for i := range notes {
		notes[i].clock = s.clocks.of(notes[i].hash, len(s.leaps) > 0)
	}
	for _, n := range notes {
		n.clock.latest = max(n.clock.latest, n.at)
	}
	k.queued = 0
}
