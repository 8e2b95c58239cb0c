// Package store says what it takes to keep a limit outside the process, so
// that several processes can share it. Its subpackages keep one in a file and
// in Redis.
//
// A store knows nothing of limits. It swaps opaque bytes atomically and tells
// the time; package shaper runs the algorithms on what it loads.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Format is the version of the stored data that this release reads and writes.
const Format = 1

// MaxState is the largest state that a store has to hold, in bytes.
const MaxState = 4 << 20

// A Store holds the state of one set of limits. It is safe for concurrent use.
type Store interface {
	// Load returns what the store holds, and the time by its clock.
	Load(ctx context.Context) (Snapshot, error)

	// Swap replaces the state if it is still at the revision that was loaded,
	// and reports whether it was. The store may forget the new state once it
	// has kept it for keep. After an error the swap may or may not have happened.
	Swap(ctx context.Context, revision uint64, state []byte, keep time.Duration) (bool, error)

	// Close releases the store's connections. The state stays.
	Close() error

	// String names the store in messages. It never shows a password.
	String() string
}

// A Snapshot is a store's content at one moment.
type Snapshot struct {
	State    []byte    // empty if nothing is stored
	Revision uint64    // changes with every swap; 0 if nothing is stored
	Now      time.Time // the store's clock, read no earlier than the state
}

// ErrUnusable matches the errors that waiting will not cure: the store holds
// someone else's data or a newer format, or it turns us away. Any other error
// means that the store is away for now.
var ErrUnusable = errors.New("store is unusable")

// Unusable marks err as matching [ErrUnusable], and leaves its text as it is.
func Unusable(err error) error { return unusable{err} }

type unusable struct{ error }

func (u unusable) Is(target error) bool { return target == ErrUnusable }
func (u unusable) Unwrap() error        { return u.error }

// CheckFormat refuses a format that this release does not know.
func CheckFormat(format int) error {
	if format > Format {
		return Unusable(fmt.Errorf("state format %d is newer than this throttle reads (%d); upgrade throttle, or name another store", format, Format))
	}
	return nil
}
