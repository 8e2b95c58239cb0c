// Package compare runs one trace through all five algorithms, and shows what
// each made of it.
package compare

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
)

var algorithms = []shaper.Algorithm{shaper.TokenBucket, shaper.LeakyBucket, shaper.FixedWindow, shaper.SlidingWindow, shaper.RollingWindow}

// measures are in the order in which the figures prefer them.
var measures = []shaper.Measure{shaper.Units, shaper.Bytes}

// A Unit is all that a limit needs to know of a line or a datagram.
type Unit struct {
	Cost   shaper.Cost
	Key    Key
	Class  int32 // which of the keys' own limits it has, from 1; 0 for none
	Exempt bool

	arrived time.Duration // since 1970
}

// A Key stands for the key of a unit, however long that is.
type Key uint64

var seed = maphash.MakeSeed()

// KeyOf returns the Key for some text.
func KeyOf(text []byte) Key { return Key(maphash.Bytes(seed, text)) }

// A Comparison takes the units of a trace, and then runs each algorithm on them.
type Comparison struct {
	config  shaper.Config
	classes map[string]int32 // the entries of LimitsFor, numbered for Unit.Class
	limit   shaper.Limit     // the one whose period and measure the figures use
	keyed   bool
	trace   spool
}

// New prepares to compare config under each choice of [shaper.Config.Algorithm].
// Call Close when done.
func New(config shaper.Config, keyed bool) (*Comparison, error) {
	limit, ok := mainLimit(config.Limits)
	if !ok {
		return nil, errors.New("with no limit there is nothing to compare: give a rate, such as --rate 10/s")
	}
	if shaper.Limits(slices.Concat(config.Limits, config.Total)).Counts(shaper.Tokens) {
		return nil, errors.New("compare knows no costs: give a rate in lines, datagrams or bytes")
	}
	for _, algorithm := range algorithms {
		variant, err := withAlgorithm(config, algorithm)
		if err != nil {
			return nil, err
		}
		if _, _, err := variant.Resolve(); err != nil {
			return nil, err
		}
	}
	c := &Comparison{config: config, limit: limit, keyed: keyed}
	c.setClasses(config.LimitsFor)
	return c, nil
}

func (c *Comparison) setClasses(limitsFor map[string][]shaper.Limit) {
	c.config.LimitsFor = limitsFor
	c.classes = map[string]int32{}
	for name := range limitsFor {
		c.classes[name] = int32(len(c.classes) + 1)
	}
}

// Close frees the stored trace.
func (c *Comparison) Close() { c.trace.close() }

// mainLimit is the bare rate with the shortest period, in the first measure that has one.
func mainLimit(limits shaper.Limits) (shaper.Limit, bool) {
	for _, measure := range measures {
		if i := limits.Shortest(measure); i >= 0 {
			l := limits[i]
			return shaper.Limit{Count: l.Count, Period: l.Period, Measure: l.Measure, Bits: l.Bits}, true
		}
	}
	return shaper.Limit{}, false
}

// withAlgorithm keeps a burst for the token bucket alone, and slots for the
// rolling window.
func withAlgorithm(config shaper.Config, algorithm shaper.Algorithm) (_ shaper.Config, err error) {
	config.Algorithm = algorithm
	config.CallerClock = true
	if algorithm != shaper.TokenBucket {
		config.Burst = shaper.Cost{}
	}
	config.LimitsFor = maps.Clone(config.LimitsFor)
	for name, limits := range config.LimitsFor {
		if config.LimitsFor[name], err = adapted(limits, algorithm); err != nil {
			return config, err
		}
	}
	config.Limits, err = adapted(config.Limits, algorithm)
	return config, err
}

func adapted(limits shaper.Limits, algorithm shaper.Algorithm) (shaper.Limits, error) {
	limits = slices.Clone(limits)
	for _, measure := range measures {
		i := limits.Shortest(measure)
		if i < 0 {
			continue
		}
		limit := &limits[i]
		if limit.Algorithm != 0 {
			return nil, fmt.Errorf("all five algorithms are compared: leave the algorithm out of %q", limit)
		}
		if algorithm != shaper.TokenBucket {
			limit.Burst = 0
		}
		if algorithm != shaper.RollingWindow {
			limit.Slots = 0
		}
	}
	return limits, nil
}

// Offer adds a unit to the trace. Units come in the order in which a limit
// would judge them.
func (c *Comparison) Offer(at time.Time, u Unit) {
	u.arrived = sinceEpoch(at)
	c.trace.add(u)
}

// Finish runs the algorithms. The Result of a trace with no units is Empty.
func (c *Comparison) Finish() (*Result, error) {
	r := &Result{limit: c.limit, keyed: c.keyed}
	offered := newMeter(c.limit, interval{})
	if err := c.trace.each(func(u Unit) { offered.add(u.arrived, u.Cost) }); err != nil {
		return nil, err
	}
	// Only now is it known which stretch to measure in detail.
	r.busiest = stretchAround(offered.window.busiest, c.limit.Period)
	offered = newMeter(c.limit, r.busiest)
	if err := c.trace.each(func(u Unit) { offered.add(u.arrived, u.Cost) }); err != nil {
		return nil, err
	}
	r.offered = offered.finish()
	for _, algorithm := range algorithms {
		runtime.GC() // or the last algorithm's queue and keys add to this one's peak
		o, err := c.run(algorithm, r.busiest)
		if err != nil {
			return nil, err
		}
		r.outcomes = append(r.outcomes, o)
	}
	return r, nil
}

// run offers the whole trace to one algorithm.
func (c *Comparison) run(algorithm shaper.Algorithm, detail interval) (outcome, error) {
	config, err := withAlgorithm(c.config, algorithm)
	if err != nil {
		return outcome{}, err
	}
	var s *shaper.Shaper[Unit]
	var waits delays
	forwarded := newMeter(c.limit, detail)
	hooks := shaper.Hooks[Unit]{
		Cost: func(u Unit) shaper.Cost { return u.Cost },
		Pass: func(u Unit) bool { return u.Exempt },
		Forward: func(u Unit) {
			left := sinceEpoch(s.Now())
			forwarded.add(left, u.Cost)
			waits.add(left - u.arrived)
		},
	}
	if c.keyed {
		scratch := make([]byte, 0, 8)
		hooks.Key = func(u Unit) []byte { return binary.LittleEndian.AppendUint64(scratch, uint64(u.Key)) }
	}
	if len(c.classes) > 0 {
		names := make([]string, len(c.classes)+1)
		names[0] = "\x00" // no argument can spell it
		for name, class := range c.classes {
			names[class] = name
		}
		hooks.Class = func(u Unit) string { return names[u.Class] }
	}
	if s, err = shaper.New(config, hooks); err != nil {
		return outcome{}, err
	}
	err = c.trace.each(func(u Unit) { s.HandleAt(unixEpoch.Add(u.arrived), u) })
	_ = s.Drain(context.Background()) // what cannot leave within centuries is dropped by Close
	_ = s.Close()                     // it has no failure to report
	return outcome{algorithm, s.Stats(), forwarded.finish(), waits.median(), waits.worst}, err
}

var unixEpoch = time.Unix(0, 0)

// sinceEpoch places a time between 1970, where a Shaper's clock begins, and
// 2200, which leaves a Duration room for a chart's margins.
func sinceEpoch(t time.Time) time.Duration {
	const end = 230 * 365 * 24 * time.Hour
	return min(max(t.Sub(unixEpoch), 0), end)
}
