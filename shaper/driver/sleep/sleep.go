// Package sleep waits more precisely than a Go timer does.
package sleep

import "github.com/throttle/throttle/shaper/internal/sleep"

// A Sleeper lets one goroutine at a time Sleep precisely, and others Wake it.
type Sleeper = sleep.Sleeper

// New returns a Sleeper.
func New() Sleeper { return sleep.New() }
