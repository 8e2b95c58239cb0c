//go:build !linux

package sleep

import "time"

// An alarm makes a Go timer punctual, which only Linux needs.
type alarm struct{}

func setAlarm(time.Duration) *alarm { return nil }
func (*alarm) release()             {}

// OnThread returns at once: only on Linux is it cheaper than a timer.
func OnThread(time.Duration) {}
