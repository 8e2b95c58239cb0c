package main

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/shaper"
)

// dropNotices says what has been dropped, at most once a second. Its timer
// runs only after a drop, and its counts are the Shaper's.
type dropNotices struct {
	quiet atomic.Bool
	armed atomic.Bool
	keys  topKeys

	mu         sync.Mutex
	job        *job
	reported   map[shaper.Reason]int64
	overflowed bool
}

func (o *options) newDropNotices() *dropNotices {
	n := &dropNotices{reported: map[shaper.Reason]int64{}}
	n.quiet.Store(o.quiet)
	return n
}

func (n *dropNotices) start(j *job) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.job = j
}

// note is told of a drop, from any goroutine. It reports whether the dropped
// unit's key is wanted, for noteKey: in a flood, only a sample is.
func (n *dropNotices) note(why shaper.Reason) (wantKey bool) {
	if n.quiet.Load() || why == shaper.ReasonClosed {
		return false
	}
	n.arm()
	return n.keys.wantsNext()
}

func (n *dropNotices) noteKey(key []byte) { n.keys.add(key) }

func (n *dropNotices) arm() {
	if !n.armed.Load() && !n.armed.Swap(true) {
		time.AfterFunc(time.Second, n.report)
	}
}

// silence ends the notices, after any that is being printed.
func (n *dropNotices) silence() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.quiet.Store(true)
}

func (n *dropNotices) report() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.armed.Store(false)
	if n.quiet.Load() || n.job == nil {
		return
	}
	if !n.overflowed && n.job.shaper.Stats().Overflowed > 0 {
		n.overflowed = true
		notice("more keys are busy than --max-keys allows: new ones share one limit")
	}
	var sum int64
	fresh := map[shaper.Reason]int64{}
	t := n.job.totals()
	for reason, count := range dropCounts(t) {
		if news := count - n.reported[reason]; news > 0 && reason != shaper.ReasonClosed {
			sum, fresh[reason], n.reported[reason] = sum+news, news, count
		}
	}
	if sum == 0 {
		return
	}
	text := fmt.Sprintf("dropped %s (%s)", plural(sum, n.job.noun), describeReasons(fresh))
	if top := n.keys.take(); top != "" {
		text += "; top keys: " + top
	}
	if fresh[shaper.ReasonOversize] > 0 {
		if t.DroppedBy[shaper.ReasonOversize] > 0 {
			text += "; to pass oversize ones, use a token bucket with a larger --burst"
		}
		if t.Replies != nil && t.Replies.DroppedBy[shaper.ReasonOversize] > 0 {
			text += "; to pass oversize replies, use a token bucket with a larger burst= in --reply-rate"
		}
	}
	notice("%s", text)
}

// dropCounts adds up both directions.
func dropCounts(t totals) map[shaper.Reason]int64 {
	counts := maps.Clone(t.DroppedBy)
	if t.Replies != nil {
		for reason, count := range t.Replies.DroppedBy {
			counts[reason] += count
		}
	}
	return counts
}

// finish makes the last notice, and says what was still held when the job was cut short.
func (n *dropNotices) finish(savedIn string) {
	n.report()
	n.silence()
	t := n.job.totals()
	closed, stuck := dropCounts(t)[shaper.ReasonClosed], t.Queued
	switch held := plural(closed+stuck, n.job.noun); {
	case closed+stuck == 0:
	case savedIn != "" && stuck == 0:
		notice("stopped with %s still queued, saved in %s", held, savedIn)
	default:
		notice("stopped with %s still queued", held)
	}
}
