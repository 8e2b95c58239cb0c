//go:build !portable

package socket

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	gatherPause  = 50 * time.Microsecond // the kernel's timer slack adds as much again
	gatherWindow = time.Millisecond
	heavyLoad    = 64 // reads in a window
	goodHarvest  = 8  // reads after a pause
	gatherRetry  = 20 * time.Millisecond
)

// A gatherer pauses a reader under heavy load. A reader that keeps up with its
// senders is woken for every datagram or two, which costs more than relaying
// them does; a short pause gives it batches.
//
// Senders that wait for replies send nothing more during a pause, so they are
// only slowed by it. A poor harvest therefore ends the pauses for a while.
type gatherer struct {
	window time.Time // when the count of reads began; in the future while holding off
	reads  int
	paused bool
}

func (g *gatherer) pauseIfItPays(reads int) {
	if g.shouldPause(reads, time.Now()) {
		// Raw, because the scheduler would answer an ordinary blocking call by
		// waking other threads.
		pause := unix.NsecToTimespec(int64(gatherPause))
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&pause)), 0, 0)
	}
}

func (g *gatherer) shouldPause(reads int, now time.Time) bool {
	switch age := now.Sub(g.window); {
	case g.paused && reads < goodHarvest:
		*g = gatherer{window: now.Add(gatherRetry)}
	case g.paused || age < 0:
	case age > gatherWindow:
		*g = gatherer{window: now, reads: reads}
	default:
		g.reads += reads
		g.paused = g.reads >= heavyLoad && reads > 1
	}
	return g.paused
}
