package shaper

// Hooks connect a [Shaper] to its units. Only Forward is required.
//
// Forward, Drop and Flush are the callbacks. They run with no lock held, and
// may call the Shaper. Without a queue they run inside Handle. With one, they
// may also run on the Shaper's goroutine: Forward and Flush one call at a
// time, in order, but Drop beside them and beside itself.
//
// The other hooks must be quick, and must not call the Shaper.
type Hooks[T any] struct {
	// Forward receives each unit that passes.
	Forward func(unit T)
	// Drop receives each unit that does not.
	Drop func(unit T, why Reason)
	// Flush follows each series of Forward calls, so that Forward can gather
	// units and Flush write them. Units count as leaving when Flush returns:
	// a stalled output earns no second burst.
	Flush func()

	// Cost says what a unit is charged. The default is one unit and no bytes.
	Cost func(unit T) Cost
	// Key names the stream that a unit belongs to. Only a 64-bit hash is kept,
	// so the slice may be reused, and a long key costs no memory.
	Key func(unit T) []byte
	// Pass exempts a unit: it overtakes those that wait, and is not charged.
	Pass func(unit T) bool
	// Keep is called for a unit whose callback will come after Handle returns.
	// It returns a copy that shares no memory with the caller's buffers.
	Keep func(unit T) T
	// Size is the memory that a queued unit holds, where that may be more than
	// its cost in bytes. It counts against the bound on all queues together.
	Size func(unit T) int64
	// Split lets a T be a run of many units, such as a block of lines. It cuts
	// off the longest head that costs no more than room or, failing that, the
	// first unit. It cannot be used with Key, Pass or a queue.
	Split func(run T, room Cost) (head, tail T)
}

// An item is a unit on its way through a Shaper.
type item[T any] struct {
	unit      T
	cost      Cost
	key       uint64
	footprint int64 // where there is a queue
	exempt    bool
	flow      *flow[T] // once charged
	reason    Reason   // once dropped
}
