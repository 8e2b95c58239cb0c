//go:build unix

package session

import (
	"math"
	"syscall"
)

// spareDescriptors are left for listening, captures, name look-ups and the rest of the program.
const spareDescriptors = 64

// mostSessions returns how many sessions the descriptor limit leaves room for.
// Go has already raised that limit as far as it may.
func mostSessions() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt
	}
	descriptors := int(min(limit.Cur, math.MaxInt32))
	return max(descriptors-spareDescriptors, descriptors/2)
}
