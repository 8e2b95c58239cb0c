package shaper

// These are a front end's, or have no other use than in tests.

func NewLimiterFrom(config Config) (*Limiter, error) {
	return NewLimiter(Limit{}, setting(func(c *Config) { *c = config }))
}

func (l *Limiter) Limits() []Limit {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.source.All.List()
}

func Block() Option        { return setting(func(c *Config) { c.Block = true }) }
func Queue(n int64) Option { return setting(func(c *Config) { c.Queue.Units = n }) }

func SetPaused[T any](s *Shaper[T], paused bool) { controls[T]{s}.setPaused(paused) }
