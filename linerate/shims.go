package linerate

import "sync/atomic"

// shims keep the old names of a Pipe's parts, until no stage embeds it.
type shims struct {
	shaper    *engine
	stopped   *atomic.Bool
	stopping  <-chan struct{}
	delimiter byte
	*writer
}
