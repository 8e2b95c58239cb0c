package timeline

import (
	"errors"
	"fmt"
	"time"
)

// ErrBackwards means that the times keep falling, as when the newest item comes first.
var ErrBackwards = errors.New("the times run backwards")

// ErrOutOfRange means that a time which is no stray lies outside what a limit can run on.
var ErrOutOfRange = errors.New("the times are outside the years 1970 to 2115")

// A MixedClocksError means that the times go back and forth between two
// clocks, or are much further out of order than the slack.
type MixedClocksError struct {
	Skew time.Duration // how far apart they are
}

func (e *MixedClocksError) Error() string {
	return fmt.Sprintf("the times go back and forth by about %v, as if from two clocks", e.Skew.Round(time.Millisecond))
}
