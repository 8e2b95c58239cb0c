// Package compare runs one trace through all five algorithms, and shows what
// each made of it.
package compare

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

var algorithms = [...]shaper.Algorithm{shaper.TokenBucket, shaper.LeakyBucket, shaper.FixedWindow, shaper.SlidingWindow, shaper.RollingWindow}

// measures are in the order in which the figures prefer them.
var measures = []shaper.Measure{shaper.Units, shaper.Bytes}

// maxWaiting is how many units may wait in the five queues together, so that
// they take about the memory of one full queue.
const maxWaiting = 500_000

// An arrival is all that a limit needs to know of a line or a datagram.
type arrival struct {
	size   int64
	key    []byte
	class  string // for [shaper.Hooks.Class]
	exempt bool
}

// A unit is what is kept of an arrival while it waits.
type unit struct {
	arrived time.Duration // since 1970
	size    int64
	key     uint64 // a hash
}

func (u unit) cost() shaper.Cost { return shaper.Cost{Units: 1, Bytes: u.size} }

var seed = maphash.MakeSeed()

// A Comparison runs the algorithms side by side, so it stores no trace.
type Comparison struct {
	limit   shaper.Limit // the one whose period and measure the figures use
	keyed   bool
	offered *meter
	runs    []*run
	busiest interval // the stretch around the offered peak
	keys    keyTable

	arriving arrival
	waiting  int
	crowded  bool // maxWaiting has cost a unit
}

// A run is one algorithm at work.
type run struct {
	algorithm shaper.Algorithm
	driver    *driver.Driver[unit]
	forwarded *meter
	delays    delays
	waiting   int
}

// Check says why config cannot be compared under each [shaper.Config.Algorithm], if it cannot.
func Check(config shaper.Config) error {
	if shaper.Limits(slices.Concat(config.Limits, config.Total)).Counts(shaper.Tokens) {
		return errors.New("compare knows no costs: give a rate in lines, datagrams or bytes")
	}
	if mainLimit(config.Limits).Period == 0 {
		return errors.New("with no limit there is nothing to compare: give a rate, such as --rate 10/s")
	}
	for _, algorithm := range algorithms {
		variant, err := withAlgorithm(config, algorithm)
		if err != nil {
			return err
		}
		if _, _, err := variant.Resolve(); err != nil {
			return err
		}
	}
	return nil
}

// start takes a config that has passed Check.
func start(config shaper.Config, keyed, hasClasses bool) (*Comparison, error) {
	c := &Comparison{limit: mainLimit(config.Limits), keyed: keyed, keys: keyTable{}}
	ids := &keyIDs{byKey: map[uint64]int32{}}
	c.offered = newMeter(c.limit, &c.busiest, ids)
	for i, algorithm := range algorithms {
		r := &run{algorithm: algorithm, forwarded: newMeter(c.limit, &c.busiest, ids), delays: delays{counts: map[time.Duration]int64{}}}
		hooks := shaper.Hooks[unit]{
			Cost: unit.cost,
			Pass: func(unit) bool { return c.arriving.exempt },
			Forward: func(u unit) {
				left := sinceEpoch(r.driver.Now())
				r.forwarded.add(left, u)
				r.delays.add(max(left-u.arrived, 0))
				r.driver.Sent(u.cost())
				c.addWaiting(r, -1)
			},
			Drop: func(u unit, _ shaper.Reason) {
				c.keys.drop(u.key, i)
				c.addWaiting(r, -1)
			},
		}
		if keyed {
			hooks.Key = func(unit) []byte { return c.arriving.key }
		}
		if hasClasses {
			hooks.Class = func(unit) string { return c.arriving.class }
		}
		variant, err := withAlgorithm(config, algorithm)
		if err != nil {
			return nil, err
		}
		if r.driver, err = driver.New(variant, hooks, driver.Options[unit]{}); err != nil {
			return nil, err
		}
		c.runs = append(c.runs, r)
	}
	return c, nil
}

func (c *Comparison) addWaiting(r *run, n int) {
	r.waiting += n
	c.waiting += n
}

// offer takes arrivals in the order in which a limit would judge them.
func (c *Comparison) offer(at time.Time, a arrival) {
	c.arriving = a
	u := unit{arrived: sinceEpoch(at), size: a.size, key: maphash.Bytes(seed, a.key)}
	peak := c.offered.peak
	level := c.offered.add(u.arrived, u)
	if c.offered.peak > peak || c.busiest.length() == 0 {
		c.busiest = stretchAround(c.offered.window.oldest.at, c.limit.Period)
	}
	if c.keyed {
		c.keys.offer(u.key, a.key, level)
	}
	for _, r := range c.runs {
		if c.addWaiting(r, 1); c.waiting > maxWaiting && r.waiting > 1 {
			c.crowded = true
			_ = r.driver.Advance(at) // a time that it refuses only keeps the queue full
			r.driver.Discard(u, shaper.ReasonQueue)
		} else {
			r.driver.HandleAt(unixEpoch.Add(u.arrived), u)
		}
	}
}

// finish lets the queues empty.
func (c *Comparison) finish() {
	c.offered.finish()
	for _, r := range c.runs {
		_ = r.driver.Drain(context.Background()) // what cannot leave within centuries is dropped by Close
		_ = r.driver.Close()                     // it has no failure to report
		r.forwarded.finish()
	}
}

// Received is what the trace held.
func (c *Comparison) Received() shaper.Cost { return c.runs[0].driver.Stats().Received }

// mainLimit is the bare rate with the shortest period, in the first measure that has one.
func mainLimit(limits shaper.Limits) shaper.Limit {
	for _, measure := range measures {
		if i := limits.Shortest(measure); i >= 0 {
			l := limits[i]
			return shaper.Limit{Count: l.Count, Period: l.Period, Measure: l.Measure, Bits: l.Bits}
		}
	}
	return shaper.Limit{}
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

var unixEpoch = time.Unix(0, 0)

// sinceEpoch places a time between 1970, where a Shaper's clock begins, and
// 2200, which leaves a Duration room for a chart's margins.
func sinceEpoch(t time.Time) time.Duration {
	const end = 230 * 365 * 24 * time.Hour
	return min(max(t.Sub(unixEpoch), 0), end)
}

// Crowded reports whether the five queues together ran out of room, and so dropped
// units that one alone might have kept.
func (c *Comparison) Crowded() bool { return c.crowded }
