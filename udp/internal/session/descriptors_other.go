//go:build !unix

package session

import "math"

// mostSessions is unbounded where there is no descriptor limit.
func mostSessions() int { return math.MaxInt }
