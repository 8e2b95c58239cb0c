// Package driver serves this project's front ends: the pipe, the relay, captures
// and run. Other programs want package shaper; this one changes freely.
package driver

import (
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/internal/limit"
)

type (
	// A Driver is a Shaper with the further controls that a front end needs.
	Driver[T any] = shaper.Driver[T]
	// Options say how a Driver moves units.
	Options[T any] = shaper.DriverOptions[T]
	// Control is the part of a Driver that does not depend on its type of unit.
	Control = shaper.Control
	// A Charge is a cost, and whose limits it was charged to.
	Charge = shaper.Charge
)

// QueueMemory bounds all the queues of a Driver together.
const QueueMemory = shaper.QueueMemory

// New is [shaper.New] for a front end.
func New[T any](config shaper.Config, hooks shaper.Hooks[T], options Options[T]) (*Driver[T], error) {
	return shaper.NewDriver(config, hooks, options)
}

// ParseAlgorithm reads a full name, such as "token-bucket", or a short one, such as "token".
func ParseAlgorithm(name string) (shaper.Algorithm, error) { return limit.ParseAlgorithm(name) }

// ParseSize reads a count, such as "100" or "10k lines", a number of bytes, such
// as "64KiB", or "2k tokens". The other fields of the result are zero.
func ParseSize(text string) (shaper.Cost, error) { return limit.ParseSize(text) }

// ParsePeriod reads a span of up to 366 days: "s", "15s", "1.5 hours" or "1h30m".
func ParsePeriod(text string) (time.Duration, error) { return limit.ParsePeriod(text) }
