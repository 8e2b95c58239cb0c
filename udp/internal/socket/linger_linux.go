//go:build !portable

package socket

import "time"

const (
	lingerTime   = 50 * time.Microsecond
	longestRally = 6 // answers in a row, after which Go's timers get their turn
	mostSkips    = 1024
)

// isFew reports whether a round's reads look like a conversation and not a stream.
func isFew(reads int) bool { return 0 < reads && reads <= 2 }

// rally follows a few datagrams by watching for the answer to them, then for
// the answer to that, and so on. A peer close by answers sooner than a thread
// can go to sleep and be woken.
func rally(next, afterThat *reader) {
	for range longestRally {
		if !isFew(next.linger()) {
			return
		}
		next, afterThat = afterThat, next
	}
}

// linger polls for a moment, unless that has lately been in vain, and returns the number of reads.
func (r *reader) linger() (reads int) {
	if !r.mu.TryLock() {
		return 0 // it is being read as it is
	}
	defer r.mu.Unlock()
	if !r.lingerer.isDue() {
		return 0
	}
	for start := time.Now(); reads == 0 && time.Since(start) < lingerTime; {
		reads = r.round()
	}
	r.lingerer.record(reads > 0)
	return reads
}

// A lingerer skips twice as many chances after each miss, so that a distant or
// silent peer costs next to nothing.
type lingerer struct{ skips, left int }

func (l *lingerer) isDue() bool {
	l.left = max(l.left-1, -1)
	return l.left < 0
}

func (l *lingerer) record(answered bool) {
	if answered {
		l.skips /= 2
	} else {
		l.skips = min(2*l.skips+1, mostSkips)
		l.left = l.skips
	}
}
