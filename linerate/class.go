package linerate

import (
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/unread"
)

// A classifier learns each unit's class from the Shaper's own calls of the Key
// and Pass hooks, so that no line is searched twice. It holds one batch.
type classifier struct {
	counter *unread.Counter
	batch   [batchSize]unread.Class
}

// attach wraps the hooks of a batcher. Until a span is kept or forwarded, its
// class field holds its place in the batch.
func (c *classifier) attach(hooks *shaper.Hooks[span]) {
	inner := *hooks
	if inner.Pass != nil {
		hooks.Pass = func(s span) bool {
			exempt := inner.Pass(s)
			if c.batch[s.class] = unread.Plain; exempt {
				c.batch[s.class] = unread.Exempt
			}
			return exempt
		}
	}
	if inner.Key != nil {
		hooks.Key = func(s span) []byte {
			key := inner.Key(s)
			c.batch[s.class] = c.counter.ClassOf(key)
			return key
		}
	}
	hooks.Keep = func(s span) span { return inner.Keep(c.classified(s)) }
	hooks.Forward = func(s span) { inner.Forward(c.classified(s)) }
}

func (c *classifier) classified(s span) span {
	if s.tag != pooled {
		s.class = c.batch[s.class]
	}
	return s
}
