//go:build !portable

package socket

import "time"

const (
	busyPollTime = 50 * time.Microsecond
	maxAnswers   = 6 // answers in a row, after which Go's timers get their turn
	maxSkips     = 1024
)

// isFew reports whether a round's reads look like a conversation and not a stream.
func isFew(reads int) bool { return 0 < reads && reads <= 2 }

// awaitAnswers follows a few datagrams by watching for the answer to them, then for
// the answer to that, and so on. A peer close by answers sooner than a thread
// can go to sleep and be woken.
func awaitAnswers(next, afterThat *reader) {
	for range maxAnswers {
		if !isFew(next.busyPoll()) {
			return
		}
		next, afterThat = afterThat, next
	}
}

// busyPoll polls for a moment, unless that has lately been in vain, and returns the number of reads.
func (r *reader) busyPoll() (reads int) {
	if !r.mu.TryLock() {
		return 0 // it is being read as it is
	}
	defer r.mu.Unlock()
	if !r.backoff.isDue() {
		return 0
	}
	for start := time.Now(); reads == 0 && time.Since(start) < busyPollTime; {
		reads = r.round()
	}
	r.backoff.record(reads > 0)
	return reads
}

// A pollBackoff skips twice as many chances after each miss, so that a distant or
// silent peer costs next to nothing.
type pollBackoff struct{ skips, left int }

func (b *pollBackoff) isDue() bool {
	b.left = max(b.left-1, -1)
	return b.left < 0
}

func (b *pollBackoff) record(answered bool) {
	if answered {
		b.skips /= 2
	} else {
		b.skips = min(2*b.skips+1, maxSkips)
		b.left = b.skips
	}
}
