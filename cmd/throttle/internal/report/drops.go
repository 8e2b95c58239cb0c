package report

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

// DropNotices says what has been dropped, at most once a second. Its timer
// runs only after a drop, and its counts are the Shaper's.
type DropNotices struct {
	Drops
	// Replies is told of the drops among a relay's replies.
	Replies Drops

	quiet     atomic.Bool
	keepsKeys atomic.Bool // for TopKeys, even if quiet
	armed     atomic.Bool

	mu         sync.Mutex
	totals     func() Totals
	overflowed bool
}

// Drops are those of one direction.
type Drops struct {
	notices  *DropNotices
	keys     topKeys
	reported map[shaper.Reason]int64
}

// NewDropNotices returns notices that, if quiet, say only what a stop left queued.
func NewDropNotices(quiet bool) *DropNotices {
	n := new(DropNotices)
	n.notices, n.Replies.notices = n, n
	n.quiet.Store(quiet)
	return n
}

// Start names the source of the counts, and says whether TopKeys will be
// asked. Nothing is printed before it.
func (n *DropNotices) Start(totals func() Totals, keepKeys bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.totals = totals
	n.keepsKeys.Store(keepKeys)
}

// Note is told of a drop, from any goroutine. It reports whether the dropped
// unit's key is wanted, for NoteKey: in a flood, only a sample is.
func (d *Drops) Note(why shaper.Reason) (wantKey bool) {
	if d.notices.quiet.Load() && !d.notices.keepsKeys.Load() || why == shaper.ReasonClosed {
		return false
	}
	d.notices.Arm()
	return d.keys.wantsNext()
}

// NoteKey is told the key of a dropped unit.
func (d *Drops) NoteKey(key []byte) { d.keys.add(key) }

// TopKeys returns the keys that have lost the most in the last minute, worst first.
func (d *Drops) TopKeys() []string { return d.keys.lately() }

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
	if n.totals == nil {
		return
	}
	top, topOfReplies := n.keys.take(), n.Replies.keys.take()
	if n.quiet.Load() {
		return
	}
	t := n.totals()
	if !n.overflowed && t.Overflowed > 0 {
		n.overflowed = true
		Notice("more keys are busy than --max-keys allows: new ones share one limit")
	}
	n.notice(t.DroppedBy, t.Noun, top, "to pass oversize ones, use a token bucket with a larger --burst")
	if t.Replies != nil {
		n.Replies.notice(t.Replies.DroppedBy, "reply", topOfReplies, "to pass oversize replies, use a token bucket with a larger burst= in --reply-rate")
	}
}

// notice tells of the drops that the last one did not cover.
func (d *Drops) notice(counts map[shaper.Reason]int64, noun, topKeys, oversizeHint string) {
	var sum int64
	fresh := map[shaper.Reason]int64{}
	for reason, count := range counts {
		if unreported := count - d.reported[reason]; unreported > 0 && reason != shaper.ReasonClosed {
			sum += unreported
			fresh[reason] = unreported
		}
	}
	d.reported = counts
	if sum == 0 {
		return
	}
	text := fmt.Sprintf("dropped %s (%s)", Plural(sum, noun), describeReasons(fresh))
	if topKeys != "" {
		text += "; top keys: " + topKeys
	}
	if fresh[shaper.ReasonOversize] > 0 {
		text += "; " + oversizeHint
	}
	if fresh[linerate.ReasonTooLong] > 0 {
		text += "; a datagram holds about 65 kB at most"
	}
	Notice("%s", text)
}

// Flush makes the last notice of drops.
func (n *DropNotices) Flush() {
	n.report()
	n.Silence()
}

// Finish is Flush, and also says what a stop kept from being sent.
func (n *DropNotices) Finish(savedIn string) {
	n.Flush()
	t := n.totals()
	closed, stuck := t.DroppedBy[shaper.ReasonClosed], t.Queued
	if t.Replies != nil {
		closed += t.Replies.DroppedBy[shaper.ReasonClosed]
	}
	switch held := Plural(closed+stuck, t.Noun); {
	case closed+stuck == 0:
	case savedIn != "" && stuck == 0:
		Notice("stopped with %s not sent, saved in %s", held, savedIn)
	default:
		Notice("stopped with %s not sent", held)
	}
}
