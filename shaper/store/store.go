// Package store says what it takes to keep a limit outside the process, so
// that several processes can share it. Its subpackages keep one in a file and
// in Redis.
//
// A store knows nothing of limits. It swaps opaque bytes atomically and tells
// the time; package shaper runs the algorithms.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Format is the version of the stored data that this release writes. It also
// reads every earlier one.
const Format = 2

// MaxState is the largest state that a record has to hold, in bytes.
const MaxState = 4 << 20

// Main names the record of the limits on all units. Other records hold the
// limits of keys, and their names may be any bytes.
const Main = ""

// A Store holds named records. It is safe for concurrent use.
type Store interface {
	// Swap carries out the requests, each atomically and all in one round trip
	// if it can. No two may name the same record, and one for [Main] comes first.
	// It returns a reply for each, and the time by the store's clock. After an
	// error, any of the writes may have happened. It returns when ctx ends.
	Swap(ctx context.Context, requests []Request) ([]Reply, time.Time, error)

	// Durable reports whether records outlast a restart of the store. If not,
	// idle processes watch the store, to put back what it loses.
	Durable() bool

	// Close releases the store's connections. The records stay.
	Close() error

	// String names the store in messages. It never shows a password.
	String() string
}

// A Request is a compare-and-swap on one record or, with no State, a read.
//
// A write also succeeds if the record is absent, whatever the Revision, as it may
// have expired. But a store that is not Durable refuses that if MustExist is set,
// so that the writer learns of a loss.
type Request struct {
	Name      string
	Revision  uint64        // the one that the caller knows; 0 for none
	State     []byte        // the new state
	Keep      time.Duration // after this long, the store may forget the new state
	MustExist bool          // the record cannot have expired yet
}

// A Reply says how a record stands after a Request.
type Reply struct {
	Revision uint64 // changes with every write; 0 if the record is absent
	Written  bool
	State    []byte // only if the record is at a revision that the caller did not know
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
