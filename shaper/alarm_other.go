//go:build !linux

package shaper

import "time"

// An alarm makes a Go timer punctual, which only Linux needs.
type alarm struct{}

func (*alarm) set(time.Duration) {}
func (*alarm) close()            {}

const hasThreadSleep = false

func sleepThread(time.Duration) {}
