package linerate

import (
	"errors"
	"fmt"
)

// ErrNoTimes means that [Config.Time] found no time in the first 1,000 lines,
// or in a shorter input.
var ErrNoTimes = errors.New("no timestamp found")

// TooLongError reports a line or record that is over [Config.MaxLine].
type TooLongError struct {
	Line int64 // where it starts, from 1
	Max  int64
}

func (e *TooLongError) Error() string {
	return fmt.Sprintf("line %d is longer than %d bytes", e.Line, e.Max)
}
