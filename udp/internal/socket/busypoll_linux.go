//go:build !portable

package socket

import "time"

const (
	busyPollTime = 50 * time.Microsecond // about a round trip to a server on this host
	maxSkips     = 1024                  // so that polling resumes if the peer gets quicker
	// quietGap leaves polling to light traffic, where it takes a small share of the time.
	quietGap = 15 * busyPollTime
)

// isFew reports whether a round's reads look like a conversation and not a stream.
func isFew(reads int) bool { return 0 < reads && reads <= 2 }

// busyPoll watches for the answer to a few datagrams. A peer close by answers sooner
// than a thread can go to sleep and be woken: at 1000/s the round trip falls by 40%.
func (r *reader) busyPoll() {
	if !r.mu.TryLock() {
		return // its own goroutine is reading
	}
	defer r.mu.Unlock()
	start, reads := time.Now(), 0
	if r.endBatch == nil || !r.backoff.isDue(start) {
		return
	}
	for reads == 0 && time.Since(start) < busyPollTime {
		reads = r.round()
	}
	r.backoff.record(reads > 0)
}

// A pollBackoff keeps polling cheap. It skips twice as many chances after each
// miss, so that a distant or silent peer costs next to nothing.
type pollBackoff struct {
	skips, left int
	lastChance  time.Time
}

func (b *pollBackoff) isDue(now time.Time) bool {
	gap := now.Sub(b.lastChance)
	b.lastChance = now
	b.left = max(b.left-1, -1)
	return b.left < 0 && gap >= quietGap
}

func (b *pollBackoff) record(answered bool) {
	if answered {
		b.skips /= 2
	} else {
		b.skips = min(2*b.skips+1, maxSkips)
		b.left = b.skips
	}
}
