//go:build !portable

package socket

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	coalescePause = 50 * time.Microsecond // the kernel's timer slack adds as much again
	loadWindow    = time.Millisecond
	heavyGap      = 33 * time.Microsecond // between reads, on average: 30,000 a second
	rareAnswers   = 8                     // reads for each answer
)

// A coalescer pauses a reader under heavy load. A reader that keeps up with its
// senders is woken for every datagram or two, which costs more than relaying
// them does; a short pause gives it batches.
//
// Senders that wait for answers would only be slowed, so there is no pause
// unless the traffic is mostly one way.
type coalescer struct {
	since          time.Time // the start of the window
	reads, answers int64     // the totals at that time
	pausing        bool
}

// shouldPause is given the total reads in this direction and in the other.
func (c *coalescer) shouldPause(reads, answers int64, now time.Time) bool {
	if window := now.Sub(c.since); window >= loadWindow {
		recent := reads - c.reads
		heavy := time.Duration(recent)*heavyGap >= window
		*c = coalescer{now, reads, answers, heavy && (answers-c.answers)*rareAnswers <= recent}
	}
	return c.pausing
}

func pause() {
	length := unix.NsecToTimespec(int64(coalescePause))
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0) // a signal may cut it short
}
