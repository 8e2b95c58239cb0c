//go:build !linux

package shaper

import "time"

// timeSuspended is 0 where the standard library cannot tell.
func timeSuspended() time.Duration { return 0 }
