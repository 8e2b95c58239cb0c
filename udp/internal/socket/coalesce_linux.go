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
	// An answer is prompt if a pause would add a third or more to its time.
	promptAnswer = 300 * time.Microsecond
	rareAnswers  = 4 // reads for each prompt answer
)

// A coalescer pauses a reader under heavy load. A reader that keeps up with its
// senders is woken for every datagram or two, which costs more than relaying
// them does; a short pause gives it batches. That halves the CPU time at 50,000 a second.
//
// Senders that wait for prompt answers would only be slowed, so there is no pause
// unless those are rare: the traffic is mostly one way, or the server is far or busy.
type coalescer struct {
	since          time.Time // the start of the window
	reads, answers int64     // the totals at that time
	pausing        bool
}

// shouldPause is given the total of reads in this direction, and of prompt answers.
func (c *coalescer) shouldPause(reads, answers int64, now time.Time) bool {
	if window := now.Sub(c.since); window >= loadWindow {
		recent := reads - c.reads
		heavy := time.Duration(recent)*heavyGap >= window
		*c = coalescer{since: now, reads: reads, answers: answers, pausing: heavy && (answers-c.answers)*rareAnswers <= recent}
	}
	return c.pausing
}

// epoch is the zero of [Conn.askedAt].
var epoch = time.Now()

// noteQuestion is called before a dialed socket sends.
func (c *Conn) noteQuestion() {
	if c.askedAt.Load() == 0 {
		c.askedAt.Store(int64(time.Since(epoch)))
	}
}

// noteAnswer is called when a dialed socket has been read.
func (c *Conn) noteAnswer() {
	if askedAt := time.Duration(c.askedAt.Swap(0)); askedAt != 0 && time.Since(epoch)-askedAt < promptAnswer {
		c.group.promptAnswers.Add(1)
	}
}

func pause() {
	length := unix.NsecToTimespec(int64(coalescePause))
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0) // a signal may cut it short
}
