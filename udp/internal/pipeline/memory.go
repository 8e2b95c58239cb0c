package pipeline

import (
	"sync/atomic"

	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/bytepool"
)

// reservedMemory is what a direction may hold however full the other is, so
// that a flood of requests leaves room for replies.
const reservedMemory = 8 << 20

// A memoryAccount says what one direction holds. The other reads it with no lock.
type memoryAccount struct {
	queued       atomic.Int64 // by the Driver
	inFlight     atomic.Int64 // on the link
	buffered     atomic.Int64 // for an Output
	unitOverhead int64
	opposite     *memoryAccount // nil unless the bound is shared
}

// ShareMemory puts two Pipelines under one [driver.QueueMemory]. Call it before either handles a unit.
func ShareMemory(a, b *Pipeline) {
	a.memory.opposite = &b.memory
	b.memory.opposite = &a.memory
}

// sizeOf is the memory that a unit takes while it waits.
func (m *memoryAccount) sizeOf(u *Unit) int64 { return bytepool.Size(len(u.Payload)) + m.unitOverhead }

// enqueue copies a unit for the Driver to hold.
func (m *memoryAccount) enqueue(u Unit) Unit {
	if !u.pooled {
		m.queued.Add(m.sizeOf(&u))
	}
	return u.keep()
}

// dequeue is for every unit that the Driver hands back, whether it waited or not.
func (m *memoryAccount) dequeue(u *Unit) {
	if u.pooled {
		m.queued.Add(-m.sizeOf(u))
	}
}

// takenByOpposite is how much of the bound the other direction uses.
func (m *memoryAccount) takenByOpposite() int64 {
	if m.opposite == nil {
		return 0
	}
	return min(m.opposite.queued.Load()+m.opposite.inFlight.Load(), driver.QueueMemory-reservedMemory)
}

// outsideQueue is how much of the bound the queue cannot have.
func (m *memoryAccount) outsideQueue() int64 {
	return m.inFlight.Load() + m.buffered.Load() + m.takenByOpposite()
}

// linkAllowance is how much of the bound the other direction leaves for the link.
func (p *Pipeline) linkAllowance() int64 {
	return max(driver.QueueMemory, p.config.Rules.Queue.Bytes) - p.memory.takenByOpposite()
}
