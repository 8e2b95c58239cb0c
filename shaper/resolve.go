package shaper

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/throttle/throttle/shaper/internal/limit"
)

// This file checks a Config and writes out its defaults.

// Waits reports whether units can wait under c, in Handle or in a queue.
func (c *Config) Waits() bool {
	if c.Block || c.queues() {
		return true
	}
	for list := range c.allLimits {
		if slices.ContainsFunc(list, func(l Limit) bool { return l.Algorithm == LeakyBucket }) {
			return true
		}
	}
	return false
}

// queues reports whether c has any option of a queue.
func (c *Config) queues() bool { return c.Queue != Cost{} || c.MaxDelay != 0 || c.Policy != Newest }

// Resolve checks c, and returns Limits and Total with every default written out.
func (c *Config) Resolve() (limits, total []Limit, err error) {
	if err := c.validate(); err != nil {
		return nil, nil, err
	}
	waits := c.Waits()
	if limits, err = limit.Resolve(c.filled(), waits, c.Textbook); err != nil {
		return nil, nil, err
	}
	total, err = limit.Resolve(c.Total, waits, c.Textbook)
	return limits, total, err
}

func (c *Config) validate() error {
	counts := Limits(c.Limits).Counts
	switch {
	case limit.Least(c.Queue) < 0:
		return errors.New("the queue's size must not be negative")
	case c.MaxDelay < 0:
		return errors.New("the maximum delay must not be negative")
	case c.MaxKeys < 0:
		return errors.New("the number of keys must not be negative")
	case c.Policy > CoDel:
		return errors.New("no such policy: choose Newest, Oldest or CoDel")
	case c.Burst.Units != 0 && !counts(Units):
		return errors.New("the burst is a count but no rate is: for a byte rate, write a size such as 64KiB, and for tokens, '5k tokens'")
	case c.Burst.Bytes != 0 && !counts(Bytes):
		return errors.New("the burst is in bytes but no rate is: for a count rate, write a number such as 20")
	case c.Burst.Tokens != 0 && !counts(Tokens):
		return errors.New("the burst is in tokens but no rate is: for a count rate, write a number such as 20")
	case c.Textbook && c.Waits():
		return errors.New("the textbook rules only drop: they cannot wait or queue, and have no leaky bucket")
	case c.Block && c.queues():
		return errors.New("a blocking shaper drops nothing, so it takes no queue size, maximum delay or policy")
	case c.Block && c.CallerClock:
		return errors.New("a shaper on the caller's clock cannot block: give it a queue")
	case c.Sharing.Store == nil && c.Sharing.Key != "":
		return errors.New("Sharing.Key names a limit in a store, and there is no store")
	case c.Sharing.Store != nil && (c.Textbook || c.CallerClock):
		return errSharedClock
	case len(c.Limits) == 0 && len(c.Total)+len(c.LimitsFor) > 0:
		return fmt.Errorf("%w for each key: to have none, set Limits to Unlimited()", limit.ErrNone)
	case len(c.Limits) == 0:
		return limit.ErrNone
	}
	return nil
}

// validateForLimiter refuses what only a Shaper can do.
func (c *Config) validateForLimiter() error {
	switch {
	case c.Block || c.queues() || c.CallerClock:
		return errors.New("blocking, queues, drop policies and the caller's clock are options of a Shaper: a Limiter has Wait and AllowAt")
	case len(c.Total) > 0:
		return errors.New("a total over all keys is an option of a Shaper")
	}
	for _, list := range c.LimitsFor {
		if err := checkOneMeasure(append(slices.Clone(c.Limits), list...)); err != nil {
			return err
		}
	}
	return cmp.Or(c.validate(), checkOneMeasure(c.Limits))
}

// checkOneMeasure refuses limits that a single n cannot serve.
func checkOneMeasure(list Limits) error {
	measures := 0
	for _, m := range limit.Measures {
		if list.Counts(m) {
			measures++
		}
	}
	switch {
	case len(list) == 0:
		return limit.ErrNone
	case measures > 1:
		return errors.New("a Limiter counts units or bytes or tokens: for several at once, use a Shaper")
	}
	return nil
}

// filled is Limits with Algorithm and Burst filled in.
func (c *Config) filled() Limits {
	limits := Limits(slices.Clone(c.Limits))
	for _, m := range limit.Measures {
		if i := limits.Shortest(m); i >= 0 {
			limits[i].Algorithm = cmp.Or(limits[i].Algorithm, c.Algorithm)
			limits[i].Burst = cmp.Or(limits[i].Burst, c.Burst.In(m))
		}
	}
	return limits
}

// algorithmOnly fills in Algorithm, but not Burst, which is sized for Limits.
func (c *Config) algorithmOnly() (s limit.Settings) {
	for m := range s {
		s[m].Algorithm = c.Algorithm
	}
	return s
}

// settings are what an Update inherits.
func (c *Config) settings() limit.Settings {
	s := c.algorithmOnly()
	s.Remember(c.filled())
	return s
}

// allLimits yields every list of limits in c, filled in.
func (c *Config) allLimits(yield func(Limits) bool) {
	if !yield(c.filled()) || !yield(c.Total) {
		return
	}
	settings := c.algorithmOnly()
	for _, list := range c.LimitsFor {
		if !yield(settings.Fill(list)) {
			return
		}
	}
}

// ownLimits returns limitsFor with Algorithm filled in.
func (c *Config) ownLimits(limitsFor map[string][]Limit) map[string]Limits {
	settings, filled := c.algorithmOnly(), make(map[string]Limits, len(limitsFor))
	for name, list := range limitsFor {
		filled[name] = settings.Fill(list)
	}
	return filled
}

// queueSize is how much may wait for a key that has these limits.
func (c *Config) queueSize(own, total Limits) Cost {
	size := c.Queue
	implied := size == Cost{} && !c.Block && (c.MaxDelay == 0 || c.Policy != Newest)
	if !slices.ContainsFunc(limit.Measures[:], own.Counts) {
		own = total
	}
	for _, m := range limit.Measures {
		if i := own.Shortest(m); implied && i >= 0 {
			size = size.With(m, own[i].Count)
		}
		size = size.With(m, cmp.Or(size.In(m), limit.Unbounded.In(m)))
	}
	return size
}
