// Package link emulates one direction of a bad network: it loses some datagrams
// and delays the rest. It has no lock or clock and is handed the time, so a relay
// and a capture get the same result from it.
package link

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"time"
	"unsafe"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/shaper/driver/timeline"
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
	// Seed decides which datagrams are lost, and what jitter the others get. It goes
	// by the order in which they reach the link, all flows together.
	Seed uint64
}

// Delays reports whether datagrams spend time on the link.
func (c Config) Delays() bool { return c.Latency > 0 || c.Jitter > 0 }

const (
	// ReasonLoss is given for a datagram that the link loses.
	ReasonLoss shaper.Reason = "loss"

	// MaxMemory bounds what is in flight. It counts against the queues' memory,
	// and is less so that a full link leaves room for a queue.
	MaxMemory = driver.QueueMemory * 3 / 4

	// maxDelay is far above any real link's, and keeps sums from overflowing.
	maxDelay = 24 * time.Hour

	// slotsPerUnit allows for the queue's spare room: it has two arrays, which grow by doubling.
	slotsPerUnit = 3
	// flowMemory is about what two entries in the map of flows take, spare room included.
	flowMemory = 80
	// minFlows is how many flows may gather before it is worth forgetting some.
	minFlows = 4096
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

// A Link holds units of type T while they are in flight. Its times count from any
// moment that the caller chooses, and must not be negative or go back. Lose shares
// no state with the other methods, so it may run beside them.
type Link[T any] struct {
	config Config
	// Two generators, so that adding jitter does not change the losses.
	losses, jitters *rand.Rand

	inFlight timeline.Queue[entry[T]]
	latest   map[Flow]time.Duration // when each flow's last unit is due; only with jitter
	memory   int64
}

type entry[T any] struct {
	memory int64
	unit   T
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
		latest:  map[Flow]time.Duration{},
	}
}

// Lose reports whether the next datagram is lost. Call it once for each.
func (l *Link[T]) Lose() bool { return l.config.Loss > 0 && l.losses.Float64() < l.config.Loss }

// HasRoom reports whether a unit that refers to so much memory would fit.
func (l *Link[T]) HasRoom(memory int64) bool { return l.memory+memory+l.entryMemory() <= MaxMemory }

func (l *Link[T]) entryMemory() int64 {
	const dueSize = 8
	memory := slotsPerUnit * int64(dueSize+unsafe.Sizeof(entry[T]{}))
	if l.config.Jitter > 0 {
		memory += flowMemory
	}
	return memory
}

// Put adds a unit that enters the link at now and refers to so much memory. It
// reports false if the link is full.
func (l *Link[T]) Put(now time.Duration, flow Flow, memory int64, unit T) bool {
	if !l.HasRoom(memory) {
		return false
	}
	memory += l.entryMemory()
	l.memory += memory
	due := min(now, math.MaxInt64-2*maxDelay) + l.delay()
	if l.config.Jitter > 0 {
		due = l.keepOrder(flow, now, due)
	}
	l.inFlight.Push(int64(due), entry[T]{memory, unit})
	return true
}

// keepOrder returns due, or that of the flow's last unit if it is later.
func (l *Link[T]) keepOrder(flow Flow, now, due time.Duration) time.Duration {
	if ahead := l.latest[flow]; ahead >= due {
		return ahead
	}
	if len(l.latest) > 2*l.Len()+minFlows { // so most of them have nothing in flight
		maps.DeleteFunc(l.latest, func(_ Flow, last time.Duration) bool { return last <= now })
	}
	l.latest[flow] = due
	return due
}

func (l *Link[T]) delay() time.Duration {
	c := &l.config
	if c.Jitter == 0 {
		return c.Latency
	}
	return max(0, c.Latency-c.Jitter+time.Duration(l.jitters.Int64N(2*int64(c.Jitter)+1)))
}

// Next returns when the first unit is due, or false if there is none.
func (l *Link[T]) Next() (due time.Duration, ok bool) {
	if l.Len() == 0 {
		return 0, false
	}
	return time.Duration(l.inFlight.Earliest()), true
}

// Take removes the first unit, due or not. There must be one.
func (l *Link[T]) Take() T {
	_, e := l.inFlight.Pop()
	l.memory -= e.memory
	return e.unit
}

// Len returns the number of units in flight.
func (l *Link[T]) Len() int { return l.inFlight.Len() }

// Memory returns what they take.
func (l *Link[T]) Memory() int64 { return l.memory }
