//go:build !linux

package sleep

import "time"

// An alarm makes a Go timer punctual, which only Linux needs.
type alarm struct{}

func (*alarm) set(time.Duration) {}
func (*alarm) close()            {}

// OnThread returns at once: only on Linux is it cheaper than a timer.
func OnThread(time.Duration) {}
