// Package link emulates one direction of a bad network: it loses some datagrams
// and delays the rest. It has no lock or clock and is handed the time, so a relay
// and a capture get the same result from it.
package link

import (
	"container/heap"
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"
	"unsafe"

	"github.com/throttle/throttle/shaper"
)

// Config describes a link. The zero value does nothing.
type Config struct {
	// Latency delays every datagram.
	Latency time.Duration
	// Jitter moves each delay up or down by at most this much, all amounts being
	// equally likely. No delay is below zero, and each flow keeps its order.
	Jitter time.Duration
	// Loss is the chance, from 0 to 1, that a datagram is lost.
	Loss float64
	// Seed decides which datagrams are lost, by their place in the sequence, and
	// what jitter the others get.
	Seed uint64
}

// Delays reports whether datagrams spend time on the link.
func (c Config) Delays() bool { return c.Latency > 0 || c.Jitter > 0 }

const (
	// ReasonLoss is given for a datagram that the link loses.
	ReasonLoss shaper.Reason = "loss"

	// MaxMemory bounds what is in flight. It counts against the queues' memory,
	// and is less so that a full link leaves room for a queue.
	MaxMemory = shaper.QueueMemory * 3 / 4

	// maxDelay is far above any real link's, and keeps sums from overflowing.
	maxDelay = 24 * time.Hour

	// slotMemory is a pointer in the heap, and the allocator's rounding of an entry.
	slotMemory = 32
	// flowMemory is about what an entry in a map of flows takes, spare room included.
	flowMemory = 160
)

// Check says what is wrong with c, if anything is.
func (c Config) Check() error {
	switch {
	case min(c.Latency, c.Jitter) < 0 || max(c.Latency, c.Jitter) > maxDelay:
		return errors.New("the latency and the jitter must be from 0 to 24 hours")
	case !(0 <= c.Loss && c.Loss <= 1):
		return errors.New("the loss must be from 0 to 100%")
	}
	return nil
}

// A Flow is the datagrams between two addresses, which keep their order.
type Flow struct{ From, To netip.AddrPort }

// A Link holds units of type T while they are in flight. Lose shares no state
// with the other methods, so it may run beside them.
type Link[T any] struct {
	config Config
	// Two generators, so that adding jitter does not change the losses.
	losses, jitters *rand.Rand

	inFlight byDue[T]
	latest   map[Flow]position // of each flow's last unit in flight; only with jitter
	spares   sync.Pool         // of *entry[T], so that a steady stream makes no garbage
	puts     uint64
	memory   int64
}

// New returns an empty Link. Replies get other random numbers than requests.
func New[T any](config Config, isReply bool) *Link[T] {
	var stream uint64
	if isReply {
		stream = 2
	}
	return &Link[T]{
		config:  config,
		losses:  rand.New(rand.NewPCG(config.Seed, stream)),
		jitters: rand.New(rand.NewPCG(config.Seed, stream+1)),
		spares:  sync.Pool{New: func() any { return new(entry[T]) }},
		latest:  map[Flow]position{},
	}
}

// Lose reports whether the next datagram is lost. Call it once for each.
func (l *Link[T]) Lose() bool { return l.config.Loss > 0 && l.losses.Float64() < l.config.Loss }

// HasRoom reports whether a unit that refers to so much memory would fit.
func (l *Link[T]) HasRoom(memory int64) bool { return l.memory+memory+l.entryMemory() <= MaxMemory }

func (l *Link[T]) entryMemory() int64 {
	memory := int64(unsafe.Sizeof(entry[T]{})) + slotMemory
	if l.config.Jitter > 0 {
		memory += flowMemory
	}
	return memory
}

// Put adds a unit that enters the link at now and refers to so much memory. It
// reports false if the link is full.
func (l *Link[T]) Put(now time.Time, flow Flow, memory int64, unit T) bool {
	if !l.HasRoom(memory) {
		return false
	}
	memory += l.entryMemory()
	l.memory += memory
	l.puts++
	e := l.spares.Get().(*entry[T])
	*e = entry[T]{position: position{due: now.Add(l.delay()), sequence: l.puts}, flow: flow, memory: memory, unit: unit}
	if l.config.Jitter > 0 {
		if ahead, ok := l.latest[flow]; ok && ahead.due.After(e.due) {
			e.due = ahead.due
		}
		l.latest[flow] = e.position
	}
	heap.Push(&l.inFlight, e)
	return true
}

func (l *Link[T]) delay() time.Duration {
	c := &l.config
	if c.Jitter == 0 {
		return c.Latency
	}
	return max(0, c.Latency-c.Jitter+time.Duration(l.jitters.Int64N(2*int64(c.Jitter)+1)))
}

// Next returns when the first unit is due, or false if there is none.
func (l *Link[T]) Next() (due time.Time, ok bool) {
	if len(l.inFlight) == 0 {
		return time.Time{}, false
	}
	return l.inFlight[0].due, true
}

// Take removes the first unit, due or not. There must be one.
func (l *Link[T]) Take() T {
	e := heap.Pop(&l.inFlight).(*entry[T])
	l.memory -= e.memory
	if l.config.Jitter > 0 && l.latest[e.flow].sequence == e.sequence {
		delete(l.latest, e.flow)
	}
	unit := e.unit
	*e = entry[T]{}
	l.spares.Put(e)
	return unit
}

// Len returns the number of units in flight.
func (l *Link[T]) Len() int { return len(l.inFlight) }

// Memory returns what they take.
func (l *Link[T]) Memory() int64 { return l.memory }

// A position orders units by when they are due, and then by when they came.
type position struct {
	due      time.Time
	sequence uint64
}

type entry[T any] struct {
	position
	flow   Flow
	memory int64
	unit   T
}

// byDue is a [heap.Interface].
type byDue[T any] []*entry[T]

func (h *byDue[T]) Len() int      { return len(*h) }
func (h *byDue[T]) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *byDue[T]) Push(e any)    { *h = append(*h, e.(*entry[T])) }

func (h *byDue[T]) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	order := a.due.Compare(b.due)
	return order < 0 || order == 0 && a.sequence < b.sequence
}

func (h *byDue[T]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
