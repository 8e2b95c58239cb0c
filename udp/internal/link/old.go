package link

import "time"

// Delays is going away: use the function.
func (c Config) Delays() bool { return Delays(c) }

// Put is going away: use Carry.
func (l *Link[T]) Put(now time.Duration, flow Flow, memory int64, unit T) bool {
	if memory += entryMemory; l.memory+memory > MaxMemory {
		return false
	}
	l.memory += memory
	l.inFlight.Push(l.due(now, flow), entry[T]{memory, unit})
	return true
}
