package unread

import "hash/maphash"

// A Class says which allowance a unit counts against while it is unread.
type Class uint32

// The classes that are no key's. See [Counter.ClassOf] for the others.
const (
	Plain  Class = iota // there are no keys
	Exempt              // it counts against none

	firstOwn // from here, the keys that have limits of their own

	hashedKey Class = 1 << 31 // marks the hash of any other key
)

func (c Class) isKey() bool { return c >= firstOwn }

func (c Class) ownIndex() (int, bool) { return int(c - firstOwn), c < hashedKey }

// ClassOf returns the class of a key. It may run beside the other methods.
func (c *Counter) ClassOf(key []byte) Class {
	if own, ok := c.ownClasses[string(key)]; ok {
		return own
	}
	return Class(maphash.Bytes(c.seed, key)) | hashedKey
}
