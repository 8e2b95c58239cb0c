package timeline

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// The causes for which an item is not given its own time.
var (
	ErrDisorder   = errors.New("the times are far out of order, or come from two clocks")
	ErrBackwards  = errors.New("the times run backwards")
	ErrUnsorted   = errors.New("the times are further out of order than can be sorted in memory")
	ErrOutOfRange = errors.New("the times are outside the years 1970 to 2115")
	ErrUntimed    = errors.New("too many lines have no timestamp that can be read")
)

// An UntrustedError means that over a fifth of the recent items were not given
// their own time. It wraps the commonest cause.
type UntrustedError struct {
	Cause      error
	Strays, Of int
	Disorder   time.Duration // how far out of step nine in ten of the strays were, at most
}

func (e *UntrustedError) Error() string {
	return fmt.Sprintf("%v (%d of the last %d)", e.Cause, e.Strays, e.Of)
}

func (e *UntrustedError) Unwrap() error { return e.Cause }

const (
	recentItems = 5000
	maxStrays   = recentItems / 5
	// minStrays keeps a few strays from being a large share of a tiny input.
	minStrays = 5
	// Stamps run backwards once they have fallen so often with no rise in
	// between. In a shuffled input, one stamp in 24 has.
	fallsToRunBackwards = 3
)

// A strayCount holds the recent items that were not given their own time.
type strayCount struct {
	items  int64
	recent []stray

	lastStamp int64
	falls     int
}

type stray struct {
	position int64
	cause    error
	distance int64
}

func (c *strayCount) addBelieved(stamp int64) {
	c.items++
	c.countFalls(stamp)
}

func (c *strayCount) addOutOfStep(stamp, distance int64) {
	if c.countFalls(stamp); c.falls >= fallsToRunBackwards {
		c.add(ErrBackwards, distance)
	} else {
		c.add(ErrDisorder, distance)
	}
}

func (c *strayCount) countFalls(stamp int64) {
	if stamp > c.lastStamp {
		c.falls = 0
	} else if stamp < c.lastStamp {
		c.falls++
	}
	c.lastStamp = stamp
}

func (c *strayCount) add(cause error, distance int64) {
	c.items++
	c.recent = append(c.recent, stray{c.items, cause, distance})
	c.forgetOld()
}

func (c *strayCount) forgetOld() {
	for len(c.recent) > 0 && c.recent[0].position <= c.items-recentItems {
		c.recent = c.recent[1:]
	}
}

// check starts the count afresh after an error.
func (c *strayCount) check() error {
	if len(c.recent) <= maxStrays {
		return nil
	}
	err := c.distrust()
	c.items, c.recent = 0, nil
	return err
}

func (c *strayCount) checkAtEnd() error {
	c.forgetOld()
	strays := int64(len(c.recent))
	if 5*strays <= min(c.items, recentItems) || strays < min(minStrays, c.items) {
		return nil
	}
	return c.distrust()
}

func (c *strayCount) distrust() error {
	err := &UntrustedError{Strays: len(c.recent), Of: int(min(c.items, recentItems))}
	causes, distances := map[error]int{}, []int64{}
	for _, s := range c.recent {
		if causes[s.cause]++; causes[s.cause] > causes[err.Cause] {
			err.Cause = s.cause
		}
		distances = append(distances, s.distance)
	}
	slices.Sort(distances)
	err.Disorder = time.Duration(distances[len(distances)*9/10])
	return err
}
