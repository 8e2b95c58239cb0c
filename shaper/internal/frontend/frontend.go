// Package frontend is what package driver and a Shaper share: the options and
// the controls that this project's front ends need, and other programs do not.
package frontend

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/limit"
)

// QueueMemory bounds all the queues of a Shaper together, with what its front end
// holds ([Options.Held]), unless its Config asks for more.
const QueueMemory = 64 << 20

// Options say how a Shaper moves units. They change no limit.
type Options[T any] struct {
	// Async keeps Forward and Flush off the goroutines that call Handle, if
	// there is a queue. A stalled output then holds them up for 50 ms at most.
	Async bool
	// AsyncStore keeps Handle from waiting for a store. Units that need a round trip
	// are kept and judged on another goroutine, so the others overtake them.
	AsyncStore bool
	// InSteps lets a bucket pass a millisecond's worth at once, where units wait.
	// Rates of 2,000 a second and more then cost far less. Split implies it.
	InSteps bool
	// RawBytes says that runs are bytes with no units in them, unless a limit
	// counts units. They then leave in the steps of shaper.NewWriter.
	RawBytes bool
	// ThreadSleep has a blocked caller sleep between steps on its own thread,
	// which on Linux takes far less processor time than a timer.
	ThreadSleep bool
	// Split lets a T be a run of many units, such as a block of lines. It cuts
	// off the longest head that costs no more than room or, failing that, the
	// first unit. It cannot be used with keys or exemptions.
	Split func(run T, room limit.Cost) (head, tail T)
	// Charged is told what each unit was charged, just before its Forward. It is
	// not called for an exempt unit.
	Charged func(Charge)
	// CloseWait, if over half a second, is how long Close waits for the units that
	// have passed. After that it drops the queue, and so reports newer units first.
	CloseWait time.Duration
	// Held reports memory that the front end holds, which then counts against the
	// bound on all queues. It must not call the Shaper.
	Held func() int64
}

// A Charge is a cost, and whose limits it was charged to.
type Charge struct {
	Key  uint64 // the same for all units that are charged to the same limits
	Cost limit.Cost
}

// Controls are a front end's further methods on a Shaper. Callbacks may call them.
type Controls[T any] interface {
	// HandleBatchAt is HandleAt for many units, each with its time in Unix
	// nanoseconds. Without a queue, the callbacks come after all have been judged.
	HandleBatchAt(times []int64, units []T)

	// UpdateTotal is Update for the total. No limits remove it.
	UpdateTotal(total ...limit.Limit) error
	// UpdateLimitsFor replaces the limits that some keys have of their own. They
	// take over what was spent, as in Update. After an error, nothing has changed.
	UpdateLimitsFor(limitsFor map[string][]limit.Limit) error
	// Counts reports whether a limit on all units together counts this measure.
	Counts(limit.Measure) bool

	// Pause holds back every unit but the exempt ones until Resume. Those that
	// cannot wait are dropped.
	Pause()
	Resume()
	// PassUpTo holds units back once n have been charged since the start. Those that
	// cannot wait are dropped as if their queue were full. Exempt units are neither
	// counted nor held. The time spent held is not made good. At first there is no bound.
	PassUpTo(n int64)
	// Redate makes charges count as if they had been made now, in every limit that
	// they were made to. It is for an output that is read long after its write.
	// They must be the latest: all that were made from some point on.
	Redate(charges []Charge)
	// NextRelease is a time before which no queued unit can leave. It reports false if none is queued.
	NextRelease() (time.Time, bool)
}

// A Binding is an option of shaper.New, which takes its Options and sets its Controls.
type Binding[T any] struct {
	Options  Options[T]
	Controls Controls[T]
}

// IsOption lets a Binding stand among the options of a constructor.
func (*Binding[T]) IsOption() {}
