// Package compare runs one trace through all five algorithms, and shows what
// each made of it.
package compare

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/throttle/throttle/shaper"
)

var algorithms = []shaper.Algorithm{shaper.TokenBucket, shaper.LeakyBucket, shaper.FixedWindow, shaper.SlidingWindow, shaper.RollingWindow}

// A Unit is all that a limit needs to know of a line or a datagram.
type Unit struct {
	Cost   shaper.Cost
	Key    Key
	Exempt bool

	arrived time.Time
}

// A Key stands for the key of a unit, however long that is.
type Key uint64

var seed = maphash.MakeSeed()

// KeyOf returns the Key for some text.
func KeyOf(text []byte) Key { return Key(maphash.Bytes(seed, text)) }

// A Comparison is five shapers that are offered the same units.
type Comparison struct {
	limit   shaper.Limit // the one whose period and measure the figures use
	keyed   bool
	offered flow
	lanes   []*lane

	// Traces that start again are laid end to end: shift is added to their times.
	shift     time.Duration
	restarted bool
}

// A lane is one algorithm and what it has forwarded.
type lane struct {
	algorithm shaper.Algorithm
	shaper    *shaper.Shaper[Unit]
	forwarded flow
	delays    delays
}

// New prepares to compare config under each choice of [shaper.Config.Algorithm].
func New(config shaper.Config, keyed bool) (*Comparison, error) {
	i := headline(config.Limits)
	if i < 0 {
		return nil, errors.New("with no limit there is nothing to compare: give a rate, such as --rate 10/s")
	}
	limit := config.Limits[i]
	c := &Comparison{limit: shaper.Limit{Count: limit.Count, Period: limit.Period, Measure: limit.Measure}, keyed: keyed, offered: newFlow(limit)}
	for _, algorithm := range algorithms {
		variant, err := withAlgorithm(config, algorithm)
		if err != nil {
			return nil, err
		}
		l := &lane{algorithm: algorithm, forwarded: newFlow(limit)}
		if l.shaper, err = shaper.New(variant, c.hooks(l)); err != nil {
			return nil, err
		}
		c.lanes = append(c.lanes, l)
	}
	return c, nil
}

func (c *Comparison) hooks(l *lane) shaper.Hooks[Unit] {
	hooks := shaper.Hooks[Unit]{
		Cost: func(u Unit) shaper.Cost { return u.Cost },
		Pass: func(u Unit) bool { return u.Exempt },
		Forward: func(u Unit) {
			left := l.shaper.Now()
			l.forwarded.add(c.elapsed(left), u.Cost)
			l.delays.add(left.Sub(u.arrived))
		},
	}
	if c.keyed {
		scratch := make([]byte, 0, 8)
		hooks.Key = func(u Unit) []byte { return binary.LittleEndian.AppendUint64(scratch, uint64(u.Key)) }
	}
	return hooks
}

// headline is the index of the count rate with the shortest period or, if there
// is none, of the byte rate, or else -1.
func headline(limits []shaper.Limit) int {
	if i := shaper.Limits(limits).Shortest(shaper.Units); i >= 0 {
		return i
	}
	return shaper.Limits(limits).Shortest(shaper.Bytes)
}

// withAlgorithm keeps a burst for the token bucket alone, and slots for the
// rolling window.
func withAlgorithm(config shaper.Config, algorithm shaper.Algorithm) (shaper.Config, error) {
	config.Algorithm, config.CallerClock, config.Limits = algorithm, true, slices.Clone(config.Limits)
	for _, measure := range []shaper.Measure{shaper.Units, shaper.Bytes} {
		i := shaper.Limits(config.Limits).Shortest(measure)
		if i < 0 {
			continue
		}
		limit := &config.Limits[i]
		if limit.Algorithm != 0 {
			return config, fmt.Errorf("all five algorithms are compared: leave the algorithm out of %q", limit)
		}
		if algorithm != shaper.TokenBucket {
			limit.Burst, config.Burst = 0, shaper.Cost{}
		}
		if algorithm != shaper.RollingWindow {
			limit.Slots = 0
		}
	}
	return config, nil
}

// Offer hands a unit to every algorithm. Times may decrease only after Restart.
func (c *Comparison) Offer(at time.Time, u Unit) {
	if u.arrived = at; at.Unix() < 0 {
		u.arrived = unixEpoch // where a Shaper's clock begins
	}
	if c.restarted {
		c.continueAfterRestart(u.arrived)
	}
	c.offered.add(c.elapsed(u.arrived), u.Cost)
	for _, l := range c.lanes {
		l.shaper.HandleAt(u.arrived, u)
	}
}

// Restart lets the queues empty and begins the limits anew, at any time.
func (c *Comparison) Restart() {
	for _, l := range c.lanes {
		if l.shaper.Drain(context.Background()) != nil {
			_ = l.shaper.Close() // what cannot leave within centuries is dropped
		}
		l.shaper.Reset()
	}
	c.restarted = true
}

// continueAfterRestart shifts by whole periods, which keeps windows aligned, and
// leaves one between the parts, so that none is seen to span both.
func (c *Comparison) continueAfterRestart(at time.Time) {
	end := c.offered.latest
	for _, l := range c.lanes {
		end = max(end, l.forwarded.latest)
	}
	c.shift, c.restarted = (end-at.Sub(unixEpoch)).Truncate(c.limit.Period)+2*c.limit.Period, false
}

var unixEpoch = time.Unix(0, 0)

// elapsed places a time on the chart, which ends with the year 2200.
func (c *Comparison) elapsed(t time.Time) time.Duration {
	const end = 230 * 365 * 24 * time.Hour
	return min(t.Add(c.shift).Sub(unixEpoch), end)
}
