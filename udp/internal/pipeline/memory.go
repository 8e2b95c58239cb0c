package pipeline

import (
	"sync/atomic"

	"github.com/throttle/throttle/shaper/bytepool"
)

const (
	// sharedMemory bounds the queues and links of both directions together. It is
	// the bound that [shaper.Config.Queue] states.
	sharedMemory = 64 << 20
	// reservedMemory is what a direction may hold however full the other is, so
	// that a flood of requests leaves room for replies.
	reservedMemory = 8 << 20
	// unitMemory is about what the Driver's record of a waiting Unit takes.
	unitMemory = 208
)

// A memoryAccount says what one direction holds. The other reads it with no lock.
type memoryAccount struct {
	queued, inFlight atomic.Int64
	opposite         *memoryAccount // nil unless the bound is shared
}

// ShareMemory puts two Pipelines under one bound. Call it before either handles a unit.
func ShareMemory(a, b *Pipeline) {
	a.memory.opposite = &b.memory
	b.memory.opposite = &a.memory
}

// enqueue copies a unit for the Driver to hold.
func (m *memoryAccount) enqueue(u Unit) Unit {
	if !u.pooled {
		m.queued.Add(bytepool.Size(len(u.Payload)) + unitMemory)
	}
	return u.keep()
}

// dequeue is for every unit that the Driver hands back, whether it waited or not.
func (m *memoryAccount) dequeue(u *Unit) {
	if u.pooled {
		m.queued.Add(-bytepool.Size(len(u.Payload)) - unitMemory)
	}
}

// takenByOpposite is how much of the bound the other direction uses.
func (m *memoryAccount) takenByOpposite() int64 {
	if m.opposite == nil {
		return 0
	}
	return min(m.opposite.queued.Load()+m.opposite.inFlight.Load(), sharedMemory-reservedMemory)
}

// outsideQueue is how much of the bound the queue cannot have.
func (m *memoryAccount) outsideQueue() int64 { return m.inFlight.Load() + m.takenByOpposite() }

// linkAllowance is how much of the bound the other direction leaves for the link.
func (p *Pipeline) linkAllowance() int64 {
	return max(sharedMemory, p.config.Rules.Queue.Bytes) - p.memory.takenByOpposite()
}
