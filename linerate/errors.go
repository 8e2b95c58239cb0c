package linerate

import (
	"errors"
	"fmt"
	"time"
)

// ErrNoTimes means that [Config.Time] found no time in the first 100 lines
// (1,000 if they are indented), or in a shorter input.
var ErrNoTimes = errors.New("no timestamp found")

// ErrNotAPipe refuses [Config.Unread] for an output that cannot say what its reader has taken.
var ErrNotAPipe = errors.New("only a pipe can tell how many lines are unread, and the output is none")

// ErrFewTimes means that from some line on, too few have a time to judge them by.
var ErrFewTimes = errors.New("from here on, few lines have a timestamp that can be read")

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

// An UnsortedError means that a unit is within [Config.TimeSlack], but behind
// more units than can be held for sorting.
type UnsortedError struct {
	Late, Judged time.Time // its own time, and a later one that has had its verdict
}

func (e *UnsortedError) Error() string {
	return fmt.Sprintf("the time %s is too far out of order to sort in %d MiB: lines up to %s are already judged",
		formatTime(e.Late), maxHeldBytes>>20, formatTime(e.Judged))
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// TooLongError reports a line or record that is over [Config.MaxLine].
type TooLongError struct {
	Line int64 // where it starts, from 1
	Max  int64
}

func (e *TooLongError) Error() string {
	return fmt.Sprintf("line %d is longer than %d bytes", e.Line, e.Max)
}
