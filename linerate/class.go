package linerate

import (
	"hash/maphash"

	"github.com/throttle/throttle/shaper"
)

// A class says which allowance a unit counts against while it is unread.
type class uint32

const (
	plainClass  class = iota // there are no keys
	exemptClass              // it counts against none
	firstOwn                 // from here, the keys that have limits of their own

	hashedKey class = 1 << 31 // marks the hash of any other key
)

func (c class) isKey() bool { return c >= firstOwn }

func (c class) ownIndex() (int, bool) { return int(c - firstOwn), c < hashedKey }

// A classifier learns each unit's class from the Shaper's own calls of the Key
// and Pass hooks, so that no line is searched twice. It holds one batch.
type classifier struct {
	seed      maphash.Seed
	own       map[string]class
	ownLimits [][]shaper.Limit
	batch     [batchSize]class
}

func newClassifier(config *shaper.Config) *classifier {
	c := &classifier{seed: maphash.MakeSeed(), own: map[string]class{}}
	for key, limits := range config.LimitsFor {
		one := shaper.Config{Limits: limits, Algorithm: config.Algorithm, Block: true}
		resolved, _, _ := one.Resolve() // an empty list is no limit, and the Shaper refuses a bad one
		c.own[key] = firstOwn + class(len(c.ownLimits))
		c.ownLimits = append(c.ownLimits, resolved)
	}
	return c
}

// attach wraps the hooks of a batcher. Until a span is kept or forwarded, its
// class field holds its place in the batch.
func (c *classifier) attach(hooks *shaper.Hooks[span]) {
	inner := *hooks
	if inner.Pass != nil {
		hooks.Pass = func(s span) bool {
			exempt := inner.Pass(s)
			if c.batch[s.class] = plainClass; exempt {
				c.batch[s.class] = exemptClass
			}
			return exempt
		}
	}
	if inner.Key != nil {
		hooks.Key = func(s span) []byte {
			key := inner.Key(s)
			c.batch[s.class] = c.classOf(key)
			return key
		}
	}
	hooks.Keep = func(s span) span { return inner.Keep(c.classified(s)) }
	hooks.Forward = func(s span) { inner.Forward(c.classified(s)) }
}

func (c *classifier) classOf(key []byte) class {
	if own, ok := c.own[string(key)]; ok {
		return own
	}
	return class(maphash.Bytes(c.seed, key)) | hashedKey
}

func (c *classifier) classified(s span) span {
	if s.tag != pooled {
		s.class = c.batch[s.class]
	}
	return s
}
