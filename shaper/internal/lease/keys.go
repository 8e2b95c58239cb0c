package lease

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unsafe"
)

const (
	// mostCached is how many keys a process remembers, at about 1 kB each.
	// The store has them all, so forgetting one costs only a round trip.
	mostCached = 1 << 16
	// fewestCached is how many it remembers even if they are at rest.
	fewestCached = 1 << 14

	// longestKey is the longest that is stored as it is, and not by its hash.
	longestKey = 200

	// KeyOverhead is the memory that a key's set takes while it asks for a lease.
	KeyOverhead = int64(unsafe.Sizeof(Set{}) + unsafe.Sizeof(record{}) + unsafe.Sizeof(task{}) + unsafe.Sizeof(lease{}))
)

// A keyCache holds the sets of recent keys. A set that has left it goes on
// working, and then shares its ledger with its successor as two processes do.
type keyCache struct {
	sets    map[string]*Set // by their records' names
	sweepAt int             // the size at which it is next swept
	name    []byte          // a buffer, so that finding a set allocates nothing

	joins     *Proposal // the limits for keys, until they have been joined
	epoch     int       // grows when a change in the main ledger may affect every key
	expecting []*Set
	only      *Set
}

// appendName appends the name of a key's record.
func appendName(name []byte, key string) []byte {
	if len(key) <= longestKey {
		return append(append(name, "key."...), key...)
	}
	sum := sha256.Sum256([]byte(key))
	return hex.AppendEncode(append(name, "sha256."...), sum[:])
}

// Key returns the set of a key. own is nil, or the key's limits in place of
// Config.KeyLimits. If it differs from the last call's, the key moves to the new
// limits with what it has spent. Key keeps no reference to the bytes of key.
func (c *Client) Key(key string, own *Proposal) *Set {
	c.keys.name = appendName(c.keys.name[:0], key)
	if s := c.keys.sets[string(c.keys.name)]; s != nil {
		s.propose(own)
		return s
	}
	if len(c.keys.sets) >= c.keys.sweepAt {
		c.sweepKeys()
	}
	s := c.newSet(string(c.keys.name), own)
	c.keys.sets[s.name] = s
	return s
}

func (s *Set) propose(own *Proposal) {
	if s.proposal != own {
		s.proposal, s.joined = own, false
		s.settle()
	}
}

// SetClass keeps a copy of the text by which the key gets its limits, for [Client.Rematch].
func (s *Set) SetClass(class string) {
	if s.class == nil && len(class) <= longestKey {
		s.class = new(strings.Clone(class))
	}
}

// Rematch moves the keys that are remembered to the limits of their classes, as Key
// does. If it waited for a key's next use, the old limits would forget what it has spent.
func (c *Client) Rematch(limitsOf func(class string) (own *Proposal, isShared bool)) {
	for _, s := range c.keys.sets {
		if s.class == nil {
			continue
		}
		if own, isShared := limitsOf(*s.class); isShared {
			s.propose(own)
		}
	}
}

// readmit puts s back in the cache, if it has left. If that displaces a successor
// that has a task, it returns the batch of that.
func (k *keyCache) readmit(s *Set) *batch {
	other := k.sets[s.name]
	if other != s {
		k.sets[s.name] = s
	}
	if other == nil || other.task == nil {
		return nil
	}
	return other.task.batch
}

// OnlyKey returns the set of the one key that a process uses. Like the main
// set, it takes the store's limits if p has none, and refuses to replace others
// that are in use.
func (c *Client) OnlyKey(key string, p *Proposal) *Set {
	s := c.Key(key, p)
	s.key, s.only, c.keys.only = key, true, s
	return s
}

// sweepKeys forgets the keys that are at rest and, if that is not enough, any
// that are idle. It runs when the cache has doubled, so a key costs a constant time.
func (c *Client) sweepKeys() {
	now := c.owner.Now()
	most := min(cmp.Or(c.config.MaxKeys, mostCached), mostCached)
	for _, evenIfSpent := range []bool{false, true} {
		for name, s := range c.keys.sets {
			if evenIfSpent && len(c.keys.sets) <= most*3/4 {
				break
			}
			if s.isIdle() && !s.lease.covers(cost{}, now) {
				s.lease = nil // used up and closed, it is a quarter of the set's memory
			}
			if s.isIdle() && (evenIfSpent || !s.matters(now)) {
				delete(c.keys.sets, name)
			}
		}
	}
	size := len(c.keys.sets)
	c.keys.sweepAt = max(min(max(2*size, fewestCached), most), size+size/4+1)
}

func (s *Set) isIdle() bool {
	return s.task == nil && !s.lease.hasLeftover() && s.expected == (cost{})
}

// matters reports whether s knows of anything that is spent.
func (s *Set) matters(now instant) bool {
	return s.ledgerMatters(now) || s.fallback != nil && s.fallback.RestsAt() > now
}

func (s *Set) ledgerMatters(now instant) bool { return s.seen.mattersUntil() > s.ledgerTime(now) }

// revisitKeys sends every key that is not at rest to the store, to be put back if it was
// lost, or to take new limits before the old ones forget what it has spent.
func (c *Client) revisitKeys(now instant) {
	if c.closed {
		return
	}
	for _, s := range c.keys.sets {
		if s.isIdle() && s.ledgerMatters(now) {
			s.enqueue()
		}
	}
}

// keyRules returns the limits that a key gets, unless it has its own.
func (c *Client) keyRules() *rules {
	switch keys := c.main.seen.keys; {
	case c.keys.joins != nil:
		return c.keys.joins.rules
	case keys != nil:
		return keys.rules
	}
	return noRules
}
