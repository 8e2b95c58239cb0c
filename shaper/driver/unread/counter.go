package unread

import (
	"hash/maphash"

	"github.com/throttle/throttle/shaper"
)

// minMarks is how many marks may gather before Add asks for a Forget, which costs
// its caller a system call.
const minMarks = 512

// A Counter holds what is written and not known to be taken, for all keys
// together and for each. Positions in the output may be in bytes or in units.
type Counter struct {
	keyed bool
	fixed int64 // in place of the default allowance, unless zero

	seed       maphash.Seed
	ownClasses map[string]Class

	all    Allowance   // of all keys together
	perKey Allowance   // of each key that has no limits of its own
	own    []Allowance // of the keys with limits of their own, by class

	marks    []mark
	units    int64           // in all marks
	byKey    map[Class]int64 // the same for each key that has any
	maxMarks int
}

// A mark is the end of some units in the output.
type mark struct {
	end   int64
	units int32
	class Class
}

// NewCounter returns a Counter for the output of a Shaper. If fixed is above
// zero, it is each key's allowance whatever the limits are. Call SetLimits next.
func NewCounter(config *shaper.Config, keyed bool, fixed int64) *Counter {
	c := &Counter{keyed: keyed, fixed: fixed, seed: maphash.MakeSeed(), ownClasses: map[string]Class{}, byKey: map[Class]int64{}}
	waits := config.Waits()
	for key, limits := range config.LimitsFor {
		one := shaper.Config{Limits: limits, Algorithm: config.Algorithm, Block: waits}
		resolved, _, _ := one.Resolve() // an empty list is no limit, and the Shaper refuses a bad one
		c.ownClasses[key] = firstOwn + Class(len(c.own))
		c.own = append(c.own, c.allowance(resolved))
	}
	return c
}

func (c *Counter) allowance(limits []shaper.Limit) Allowance {
	a := AllowanceOf(limits)
	if c.fixed > 0 {
		a.Units = c.fixed
	}
	return a
}

// SetLimits takes the limits in force from a Shaper's stats.
func (c *Counter) SetLimits(stats shaper.Stats) {
	if !c.keyed {
		c.all = c.allowance(stats.Limits)
		return
	}
	c.perKey = c.allowance(stats.Limits)
	c.all = AllowanceOf(stats.Total)
	c.all.Units = max(c.all.Units, c.fixed)
}

// Allowance is that of all keys together.
func (c *Counter) Allowance() Allowance { return c.all }

// NeedsCounting reports whether a reader could fall behind by any of the allowances.
func (c *Counter) NeedsCounting() bool {
	return c.all.NeedsCounting() || c.keyed && (c.perKey.NeedsCounting() || len(c.own) > 0)
}

// Units is how many units are unread, of all classes.
func (c *Counter) Units() int64 { return c.units }

// Room is how many more units of a class may be written, and the allowance that says so.
func (c *Counter) Room(class Class) (int64, Allowance) { return c.RoomUnder(class, class) }

// RoomUnder is Room for a key that has the limits of another class, as an address
// has those of its network under [shaper.Hooks.Class].
func (c *Counter) RoomUnder(class, limitsOf Class) (int64, Allowance) {
	room := c.all.Units - c.units
	if class.isKey() {
		a := c.perKey
		if i, ok := limitsOf.ownIndex(); ok {
			a = c.own[i]
		}
		if left := a.Units - c.byKey[class]; left < room {
			return left, a
		}
	}
	return room, c.all
}

// Add counts units that end at a position in the output. It reports whether it
// is time to call Forget, which keeps the Counter small.
func (c *Counter) Add(end int64, units int32, class Class) (crowded bool) {
	c.marks = append(c.marks, mark{end, units, class})
	c.units += int64(units)
	if class.isKey() {
		c.byKey[class] += int64(units)
	}
	return len(c.marks) > c.maxMarks
}

// Forget drops the units that end at or before the position that the reader has reached.
func (c *Counter) Forget(taken int64) {
	n := 0
	for ; n < len(c.marks) && c.marks[n].end <= taken; n++ {
		m := c.marks[n]
		c.units -= int64(m.units)
		if m.class.isKey() {
			if c.byKey[m.class] -= int64(m.units); c.byKey[m.class] == 0 {
				delete(c.byKey, m.class)
			}
		}
	}
	if n > 0 {
		c.marks = c.marks[:copy(c.marks, c.marks[n:])]
	}
	c.maxMarks = 2*len(c.marks) + minMarks
}
