package shaper

import "time"

// An Option adjusts [NewLimiter] or one of the short constructors of a
// [Shaper]. A [Limit] is an Option too: it adds itself to the limits.
type Option interface{ apply(*Config) }

type option func(*Config)

func (o option) apply(c *Config) { o(c) }
func (l Limit) apply(c *Config)  { c.Limits = append(c.Limits, l) }

// Burst sets the size of a token bucket.
func Burst(n int64) Option {
	return option(func(c *Config) { c.Burst = Cost{}.with(c.Limits[0].Measure, n) })
}

// StartEmpty begins with no credit.
func StartEmpty() Option { return option(func(c *Config) { c.StartEmpty = true }) }

// Textbook sets [Config.Textbook].
func Textbook() Option { return option(func(c *Config) { c.Textbook = true }) }

// Block makes a Shaper's Handle wait instead of dropping.
func Block() Option { return option(func(c *Config) { c.Block = true }) }

// Queue lets n units wait in a Shaper, and says who goes when more come.
func Queue(n int64, p Policy) Option {
	return option(func(c *Config) { c.Queue, c.Policy = Cost{Units: n}, p })
}

// MaxDelay lets units wait in a Shaper for at most d.
func MaxDelay(d time.Duration) Option { return option(func(c *Config) { c.MaxDelay = d }) }

// CallerClock sets [Config.CallerClock].
func CallerClock() Option { return option(func(c *Config) { c.CallerClock = true }) }

func configure(first Limit, options []Option) Config {
	c := Config{Limits: []Limit{first}}
	for _, o := range options {
		o.apply(&c)
	}
	return c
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
	config := configure(Limit{Count: count, Period: period}, options)
	config.Algorithm = a
	hooks := Hooks[T]{Forward: forward}
	if drop != nil {
		hooks.Drop = func(unit T, _ Reason) { drop(unit) }
	}
	return New(config, hooks)
}
