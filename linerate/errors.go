package linerate

import (
	"errors"
	"fmt"
)

// ErrNoTimes means that [Config.Time] found no time in the first 100 lines
// (1,000 if they are indented), or in a shorter input.
var ErrNoTimes = errors.New("no timestamp found")

// ErrNotAPipe refuses [Config.Unread] for an output that cannot say what its reader has taken.
var ErrNotAPipe = errors.New("only a pipe can tell how many lines are unread, and the output is none")

// Limits that count tokens and [Config.Cost] need each other.
var (
	ErrNoCost     = errors.New("a limit counts tokens, but the lines have no cost")
	ErrUnusedCost = errors.New("the lines have a cost, but no limit counts tokens")
)

// A LineError reports a unit whose cost, quotes or time cannot be used.
type LineError struct {
	Line int64 // where the unit starts, from 1
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// TooLongError reports a line or record that is over [Config.MaxLine].
type TooLongError struct {
	Line int64 // where it starts, from 1
	Max  int64
}

func (e *TooLongError) Error() string {
	return fmt.Sprintf("line %d is longer than %d bytes", e.Line, e.Max)
}
