package report

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// DropNotices says what has been dropped, at most once a second. Its timer
// runs only after a drop, and its counts are the Shaper's.
type DropNotices struct {
	quiet atomic.Bool
	armed atomic.Bool
	keys  topKeys

	mu         sync.Mutex
	totals     func() Totals
	reported   map[shaper.Reason]int64
	overflowed bool
}

// NewDropNotices returns notices that, if quiet, say only what a stop left queued.
func NewDropNotices(quiet bool) *DropNotices {
	n := &DropNotices{reported: map[shaper.Reason]int64{}}
	n.quiet.Store(quiet)
	return n
}

// Start names the source of the counts. Nothing is printed before it.
func (n *DropNotices) Start(totals func() Totals) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.totals = totals
}

// Note is told of a drop, from any goroutine. It reports whether the dropped
// unit's key is wanted, for NoteKey: in a flood, only a sample is.
func (n *DropNotices) Note(why shaper.Reason) (wantKey bool) {
	if n.quiet.Load() || why == shaper.ReasonClosed {
		return false
	}
	n.Arm()
	return n.keys.wantsNext()
}

// NoteKey is told the key of a dropped unit.
func (n *DropNotices) NoteKey(key []byte) { n.keys.add(key) }

// Arm has the counts looked at in a second, if that is not due already.
func (n *DropNotices) Arm() {
	if !n.armed.Load() && !n.armed.Swap(true) {
		time.AfterFunc(time.Second, n.report)
	}
}

// Silence ends the notices, after any that is being printed.
func (n *DropNotices) Silence() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.quiet.Store(true)
}

func (n *DropNotices) report() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.armed.Store(false)
	if n.quiet.Load() || n.totals == nil {
		return
	}
	t := n.totals()
	if !n.overflowed && t.Overflowed > 0 {
		n.overflowed = true
		Notice("more keys are busy than --max-keys allows: new ones share one limit")
	}
	var sum int64
	fresh := map[shaper.Reason]int64{}
	for reason, count := range dropCounts(t) {
		if unreported := count - n.reported[reason]; unreported > 0 && reason != shaper.ReasonClosed {
			sum += unreported
			fresh[reason] = unreported
			n.reported[reason] = count
		}
	}
	if sum == 0 {
		return
	}
	text := fmt.Sprintf("dropped %s (%s)", Plural(sum, t.Noun), describeReasons(fresh))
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
	if fresh[linerate.ReasonTooLong] > 0 {
		text += "; a datagram holds about 65 kB at most"
	}
	Notice("%s", text)
}

// dropCounts adds up both directions.
func dropCounts(t Totals) map[shaper.Reason]int64 {
	counts := maps.Clone(t.DroppedBy)
	if t.Replies != nil {
		for reason, count := range t.Replies.DroppedBy {
			counts[reason] += count
		}
	}
	return counts
}

// Flush makes the last notice of drops.
func (n *DropNotices) Flush() {
	n.report()
	n.Silence()
}

// Finish is Flush, and also says what was still held when the job was cut short.
func (n *DropNotices) Finish(savedIn string) {
	n.Flush()
	t := n.totals()
	closed, stuck := dropCounts(t)[shaper.ReasonClosed], t.Queued
	switch held := Plural(closed+stuck, t.Noun); {
	case closed+stuck == 0:
	case savedIn != "" && stuck == 0:
		Notice("stopped with %s still queued, saved in %s", held, savedIn)
	default:
		Notice("stopped with %s still queued", held)
	}
}
