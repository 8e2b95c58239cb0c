package shaper

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

// Hooks connect a [Shaper] to its units. Only Forward is required.
//
// Forward, Drop and Flush are the callbacks. They run with no lock held, and
// may call the Shaper, except that Drain and Close would wait for their own caller.
//
// Without a queue the callbacks run inside Handle, so as concurrently as it is
// called. With one, they may also run on the Shaper's goroutine: Forward and
// Flush one call at a time and in order, but Drop concurrently. If a callback
// panics and a caller of Handle recovers, the Shaper carries on with the next unit.
//
// The other hooks must be quick, and must not call the Shaper.
type Hooks[T any] struct {
	// Forward receives each unit that passes.
	Forward func(unit T)
	// Drop receives each unit that does not.
	Drop func(unit T, why Reason)
	// Flush follows each series of Forward calls, so that Forward can gather
	// units and Flush write them. Units count as leaving when Flush returns:
	// a stalled output earns no second burst.
	Flush func()

	// Cost says what a unit is charged. The default is one unit, so a limit on
	// bytes or tokens needs this hook. A cost that gives only Bytes or Tokens is
	// one unit as well. The zero Cost is free.
	Cost func(unit T) Cost
	// Key names the stream that a unit belongs to. Only a 64-bit hash is kept,
	// so the slice may be reused, and a long key costs no memory.
	Key func(unit T) []byte
	// Class gives the text that the names of [Config.LimitsFor] are matched against,
	// such as a customer's plan. It is asked when a key is new. The default is the key itself.
	Class func(unit T) string
	// Pass exempts a unit: it overtakes those that wait, and is not charged.
	Pass func(unit T) bool
	// Keep is called for a unit whose callback will come after Handle returns.
	// It returns a copy that shares no memory with the caller's buffers. By
	// default a []byte is copied, and any other unit is kept as it is.
	Keep func(unit T) T
	// Size is the memory that a queued unit points to, which counts against the
	// bound on all queues together. The default is the size of a copied []byte,
	// or else the cost in bytes: set it if a unit only names its data.
	Size func(unit T) int64
}

func (h *Hooks[T]) validate(c *Config) error {
	switch {
	case h.Forward == nil:
		return errors.New("no forward callback given")
	case h.Key == nil && len(c.Total) > 0:
		return errTotalWithoutKeys
	case h.Key == nil && (len(c.LimitsFor) > 0 || c.MaxKeys != 0 || h.Class != nil):
		return errors.New("limits for some keys, or a number of keys, need keys: set Hooks.Key")
	case h.Cost == nil && (c.Queue.Bytes > 0 || c.Queue.Tokens > 0):
		return errors.New("the queue's size is not a count, so it needs Hooks.Cost to measure each unit")
	}
	for list := range c.allLimits {
		if err := h.canMeasure(list); err != nil {
			return err
		}
	}
	return h.canMeasure(c.Sharing.Fallback)
}

var errTotalWithoutKeys = errors.New("a total caps all keys together, and there are no keys")

// canMeasure refuses a limit that no unit would be charged to.
func (h *Hooks[T]) canMeasure(list Limits) error {
	for _, l := range list {
		if h.Cost == nil && l.Measure != Units && !l.IsUnlimited() {
			return fmt.Errorf("the limit %v counts %v, so it needs Hooks.Cost to measure each unit", l, l.Measure)
		}
	}
	return nil
}

func (h *Hooks[T]) setDefaults() {
	if h.Drop == nil {
		h.Drop = func(T, Reason) {}
	}
	if h.Keep != nil {
		return
	}
	h.Keep = func(unit T) T { return unit }
	// Readers reuse their buffers, so a queue must not hold on to one.
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 {
		asBytes := func(unit *T) *[]byte { return (*[]byte)(unsafe.Pointer(unit)) }
		h.Keep = func(unit T) T {
			*asBytes(&unit) = bytes.Clone(*asBytes(&unit))
			return unit
		}
		if h.Size == nil {
			// An allocation is rounded up, by an eighth or to a multiple of 16.
			h.Size = func(unit T) int64 { return int64(len(*asBytes(&unit))*9/8+15) &^ 15 }
		}
	}
}
