package unread

import "hash/maphash"

// A Class says which allowance a unit counts against while it is unread.
type Class uint32

// The classes of units that have no key. [Counter.ClassOf] gives those of keys.
const (
	Plain  Class = iota // there are no keys
	Exempt              // no key's allowance holds it back

	firstOwn // from here, the keys that have limits of their own

	hashedKey Class = 1 << 31 // marks the hash of any other key
)

func (c Class) isKey() bool { return c >= firstOwn }

// ownIndex is the place in Counter.own of a key with limits of its own.
func (c Class) ownIndex() (int, bool) { return int(c - firstOwn), c.isKey() && c < hashedKey }

// ClassOf returns the class of a key. Two keys whose hashes collide share one
// allowance, which errs on the side of the limit. It may run beside the other methods.
func (c *Counter) ClassOf(key []byte) Class {
	if own, ok := c.ownClasses[string(key)]; ok {
		return own
	}
	return Class(maphash.Bytes(c.seed, key)) | hashedKey
}
