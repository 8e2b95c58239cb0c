// Package link emulates one direction of a bad network: it loses some datagrams
// and delays the rest. It has no lock or clock and is handed the time, so a relay
// and a capture get the same result from it.
package link

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
	"github.com/throttle/throttle/udp/internal/schedule"
)

// Config describes a link. It is an unnamed struct, so that a udp.Link, which
// documents the fields, can be assigned to it.
type Config = struct {
	Latency, Jitter          time.Duration
	Loss, LossBurst, Reorder float64
	Seed                     uint64
}

const (
	// ReasonLoss is given for a datagram that the link loses.
	ReasonLoss shaper.Reason = "loss"

	// MaxMemory bounds what is in flight. It counts against the queues' memory,
	// and is less so that a full link leaves room for a queue.
	MaxMemory = driver.QueueMemory * 3 / 4

	// maxDelay is far above any real link's, and keeps sums from overflowing.
	maxDelay = 24 * time.Hour

	// entryMemory is about what a unit takes in the queue and in the map of
	// flows, spare room included.
	entryMemory = 128
	// minFlows is how many flows may gather before it is worth forgetting some.
	minFlows = 4096
)

// Delays reports whether datagrams spend time on such a link.
func Delays(c Config) bool { return c.Latency > 0 || c.Jitter > 0 }

// Check says what is wrong with c, if anything is.
func Check(c Config) error {
	switch {
	case min(c.Latency, c.Jitter) < 0 || max(c.Latency, c.Jitter) > maxDelay:
		return errors.New("the latency and the jitter must be from 0 to 24 hours")
	case !(0 <= c.Loss && c.Loss <= 1 && 0 <= c.Reorder && c.Reorder <= 1):
		return errors.New("the shares that are lost and reordered must be from 0 to 100%")
	case c.Reorder > 0 && c.Latency == 0:
		return errors.New("reordering needs a latency to skip, in the same direction")
	case c.LossBurst != 0 && !(1 <= c.LossBurst && c.LossBurst <= math.MaxInt32):
		return errors.New("a burst of losses must be from 1 to 2 billion datagrams")
	case c.LossBurst != 0 && c.Loss < 1 && c.Loss > c.LossBurst/(c.LossBurst+1): // one passes between two bursts
		return fmt.Errorf("bursts of %g can lose at most %.4g%%: make them longer", c.LossBurst, 100*c.LossBurst/(c.LossBurst+1))
	}
	return nil
}

// A Link holds units of type T while they are in flight. Its times count from any
// moment that the caller chooses, and must not be negative or go back.
type Link[T any] struct {
	// Allowance lowers the bound on Memory, if it is below MaxMemory.
	Allowance int64

	config  Config
	isReply bool
	// Each effect has its own generator, so that adding one does not change the others.
	losses, jitters, reorders *rand.Rand
	inBurst                   bool // the last datagram was lost

	inFlight schedule.Queue[entry[T]]
	latest   map[Flow]time.Duration // when each flow's last unit is due
	memory   int64
}

type entry[T any] struct {
	memory int64
	unit   T
}

// New returns an empty Link. Replies get other random numbers than requests.
func New[T any](config Config, isReply bool) *Link[T] {
	l := &Link[T]{Allowance: MaxMemory, isReply: isReply, latest: map[Flow]time.Duration{}}
	l.Set(config)
	return l
}

// Set changes the link for the units that enter from now on. The random numbers
// carry on, unless the seed is another.
func (l *Link[T]) Set(config Config) {
	if l.losses == nil || config.Seed != l.config.Seed {
		generator := func(forRequests, forReplies uint64) *rand.Rand {
			if l.isReply {
				return rand.New(rand.NewPCG(config.Seed, forReplies))
			}
			return rand.New(rand.NewPCG(config.Seed, forRequests))
		}
		l.losses, l.jitters, l.reorders = generator(0, 2), generator(1, 3), generator(4, 5)
	}
	if config.Loss != l.config.Loss {
		l.inBurst = false // an outage ends when it is told to
	}
	l.config = config
}

// IsTransparent reports whether Carry would let every unit pass at once.
func (l *Link[T]) IsTransparent() bool { return l.config.Loss == 0 && !l.holds() }

// holds is also true just after the delay is set to zero, so that nothing overtakes.
func (l *Link[T]) holds() bool { return Delays(l.config) || l.Len() > 0 }

// Carry decides about a datagram that has passed the limits and enters the link at
// now. If there is a reason, it is dropped: lost, or the link is full. If it is held,
// the link has what keep returned, which refers to so much memory. Otherwise it leaves at once.
func (l *Link[T]) Carry(now time.Duration, flow Flow, memory int64, keep func() T) (held bool, why shaper.Reason) {
	switch {
	case l.lose():
		return false, ReasonLoss
	case !l.holds():
		return false, ""
	case l.memory+memory+entryMemory > min(l.Allowance, MaxMemory):
		return false, shaper.ReasonQueue
	}
	memory += entryMemory
	l.memory += memory
	l.inFlight.Push(l.due(now, flow), entry[T]{memory, keep()})
	return true, ""
}

// lose follows Gilbert's model if losses come in bursts. A burst ends with the chance
// 1/LossBurst at each datagram, and begins with the chance that makes Loss the share in all.
func (l *Link[T]) lose() bool {
	c := &l.config
	chance := c.Loss
	switch {
	case c.Loss == 0:
		return false
	case c.Loss == 1 || c.LossBurst == 0:
	case l.inBurst:
		chance = 1 - 1/c.LossBurst
	default:
		chance = c.Loss / (1 - c.Loss) / c.LossBurst
	}
	l.inBurst = l.losses.Float64() < chance
	return l.inBurst
}

// due returns when a unit leaves: after its own delay and after its flow's last
// unit, unless it is one of those that overtake.
func (l *Link[T]) due(now time.Duration, flow Flow) time.Duration {
	c := &l.config
	delay := c.Latency
	if c.Jitter > 0 {
		delay = max(0, delay-c.Jitter+time.Duration(l.jitters.Int64N(2*int64(c.Jitter)+1)))
	}
	if c.Reorder > 0 && l.reorders.Float64() < c.Reorder {
		return now
	}
	if len(l.latest) > 2*l.Len()+minFlows { // so most of them have nothing in flight
		maps.DeleteFunc(l.latest, func(_ Flow, last time.Duration) bool { return last <= now })
	}
	due := max(min(now, math.MaxInt64-2*maxDelay)+delay, l.latest[flow])
	l.latest[flow] = due
	return due
}

// Next returns when the first unit is due, or false if there is none.
func (l *Link[T]) Next() (due time.Duration, ok bool) {
	if l.Len() == 0 {
		return 0, false
	}
	return l.inFlight.Earliest(), true
}

// Take removes the first unit, due or not. There must be one.
func (l *Link[T]) Take() T {
	_, e := l.inFlight.Pop()
	l.memory -= e.memory
	return e.unit
}

// Each calls visit for the units in flight, in no particular order.
func (l *Link[T]) Each(visit func(T)) {
	for e := range l.inFlight.All {
		visit(e.unit)
	}
}

// Len returns the number of units in flight.
func (l *Link[T]) Len() int { return l.inFlight.Len() }

// Memory returns what they take.
func (l *Link[T]) Memory() int64 { return l.memory }
