//go:build !portable

package socket

import "time"

const (
	busyPollTime = 50 * time.Microsecond // about a round trip to a server on this host
	maxSkips     = 1024                  // so that polling resumes if the peer gets quicker
	pollShare    = 32                    // polling gets one part in this many of the time
)

// isFew reports whether a round's reads look like a conversation and not a stream.
func isFew(reads int) bool { return 0 < reads && reads <= 2 }

// busyPoll watches for the answer to a few datagrams, unless that has lately been
// in vain. A peer close by answers sooner than a thread can go to sleep and be woken.
func (r *reader) busyPoll() {
	if !r.mu.TryLock() {
		return // its own goroutine is reading
	}
	defer r.mu.Unlock()
	start := time.Now()
	if !r.backoff.isDue(start) {
		return
	}
	now, reads := start, 0
	for ; reads == 0 && now.Sub(start) < busyPollTime; now = time.Now() {
		reads = r.round()
	}
	r.backoff.record(reads > 0, start, now)
}

// A pollBackoff keeps polling cheap. It skips twice as many chances after each
// miss, so that a distant or silent peer costs next to nothing, and leaves polling
// to light traffic, so that it takes only a small share of the time.
type pollBackoff struct {
	skips, left int
	notBefore   time.Time
}

func (b *pollBackoff) isDue(now time.Time) bool {
	if now.Before(b.notBefore) {
		return false
	}
	b.left = max(b.left-1, -1)
	return b.left < 0
}

func (b *pollBackoff) record(answered bool, start, end time.Time) {
	b.notBefore = start.Add(pollShare * min(end.Sub(start), busyPollTime))
	if answered {
		b.skips /= 2
	} else {
		b.skips = min(2*b.skips+1, maxSkips)
		b.left = b.skips
	}
}
