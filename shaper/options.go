package shaper

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// An Option adjusts the constructor of a [Limiter], a [Keyed] or
// a [Shaper]. A [Limit] is an Option too: it adds itself to the limits. So is a
// [Sharing].
type Option interface {
	// IsOption only marks the types that are options.
	IsOption()
}

type (
	setting func(*Config)
	burst   int64
)

func (setting) IsOption() {}
func (burst) IsOption()   {}

// Burst sets the size of the token bucket that the constructor's own limit describes.
func Burst(n int64) Option { return burst(n) }

// StartEmpty begins with no credit.
func StartEmpty() Option { return setting(func(c *Config) { c.StartEmpty = true }) }

// Textbook sets [Config.Textbook].
func Textbook() Option { return setting(func(c *Config) { c.Textbook = true }) }

// CallerClock sets [Config.CallerClock].
func CallerClock() Option { return setting(func(c *Config) { c.CallerClock = true }) }

// with returns c with the options applied.
func (c Config) with(options []Option) (Config, error) {
	c.Limits = slices.Clone(c.Limits)
	for _, o := range options {
		switch o := o.(type) {
		case Limit:
			c.Limits = append(c.Limits, o)
		case *Limit:
			c.Limits = append(c.Limits, *o)
		case Sharing:
			c.Sharing = o
		case *Sharing:
			c.Sharing = *o
		case setting:
			o(&c)
		case burst:
			if o <= 0 || len(c.Limits) == 0 {
				return c, errors.New("the burst must be above zero, and needs a limit")
			}
			if own := cmp.Or(c.Limits[0].Burst, int64(o)); own != int64(o) {
				return c, fmt.Errorf("the burst is given twice, as %d and %d", own, o)
			}
			c.Limits[0].Burst = int64(o)
		default:
			return c, fmt.Errorf("%T is no option of this package", o)
		}
	}
	return c, nil
}

// NewTokenBucket returns a Shaper that forwards count units a period, in
// bursts of up to count, and drops the rest.
func NewTokenBucket[T any](count int64, period time.Duration, forward, drop func(T), options ...Option) (*Shaper[T], error) {
	return newWith(TokenBucket, count, period, forward, drop, options)
}

// NewLeakyBucket returns a Shaper that forwards count units a period, evenly
// spaced. Up to count wait in a queue, and the rest are dropped.
func NewLeakyBucket[T any](count int64, period time.Duration, forward, drop func(T), options ...Option) (*Shaper[T], error) {
	return newWith(LeakyBucket, count, period, forward, drop, options)
}

// NewFixedWindow returns a Shaper that forwards count units in each
// [FixedWindow], and drops the rest.
func NewFixedWindow[T any](count int64, period time.Duration, forward, drop func(T), options ...Option) (*Shaper[T], error) {
	return newWith(FixedWindow, count, period, forward, drop, options)
}

// NewSlidingWindow returns a Shaper that forwards count units a period as a
// [SlidingWindow] estimates them, and drops the rest.
func NewSlidingWindow[T any](count int64, period time.Duration, forward, drop func(T), options ...Option) (*Shaper[T], error) {
	return newWith(SlidingWindow, count, period, forward, drop, options)
}

// NewRollingWindow returns a Shaper that forwards at most count units in any
// interval of one period, and drops the rest.
func NewRollingWindow[T any](count int64, period time.Duration, forward, drop func(T), options ...Option) (*Shaper[T], error) {
	return newWith(RollingWindow, count, period, forward, drop, options)
}

func newWith[T any](a Algorithm, count int64, period time.Duration, forward, drop func(T), options []Option) (*Shaper[T], error) {
	hooks := Hooks[T]{Forward: forward}
	if drop != nil {
		hooks.Drop = func(unit T, _ Reason) { drop(unit) }
	}
	return New(Config{Limits: []Limit{{Count: count, Period: period, Algorithm: a}}}, hooks, options...)
}
