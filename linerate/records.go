package linerate

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/throttle/throttle/shaper"
)

// openRecords gives the late lines of a record the verdict that its first lines had.
//
// Where nothing is dropped, they follow those through the limits, with the same
// key and exemption, and cost only their bytes. Otherwise they wait for the
// verdict, if it is still to come, and are then free.
type openRecords struct {
	config *Config
	engine *engine
	first  []byte // the first lines of the latest record that may be continued

	// opened spares a file, which never falls silent, a lock for each record: a sixth of its time.
	opened atomic.Bool

	mu        sync.Mutex
	latest    *openRecord
	unjudged  map[int64]*openRecord // by offset
	heldBytes int64                 // in their rests
}

type openRecord struct {
	judged bool
	reason shaper.Reason // why it was dropped, if it was
	rest   []span        // late lines that wait for the verdict
}

func newOpenRecords(c *Config, e *engine, hooks *shaper.Hooks[span]) *openRecords {
	r := &openRecords{config: c, engine: e, unjudged: map[int64]*openRecord{}}
	inner := *hooks
	if !c.Drop {
		if inner.Key != nil {
			hooks.Key = func(s span) []byte { return inner.Key(r.firstLinesOf(s)) }
		}
		if inner.Pass != nil {
			hooks.Pass = func(s span) bool { return inner.Pass(r.firstLinesOf(s)) }
		}
		return r
	}
	hooks.Pass = func(s span) bool { return s.kind == recordRest || inner.Pass != nil && inner.Pass(s) }
	hooks.Forward = func(s span) {
		inner.Forward(s)
		for _, rest := range r.judge(s, "") {
			e.Bypass(rest)
		}
	}
	hooks.Drop = func(s span, why shaper.Reason) {
		inner.Drop(s, why)
		for _, rest := range r.judge(s, why) {
			e.Discard(rest, why)
		}
	}
	return r
}

func (r *openRecords) firstLinesOf(s span) span {
	if s.kind == recordRest && r.first != nil {
		s.data = r.first
	}
	return s
}

// open notes a record that is about to be judged, and may be continued.
func (r *openRecords) open(data []byte, offset int64) {
	if !r.config.Drop {
		r.first = append(r.first[:0], data...)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opened.Store(true)
	r.latest = new(openRecord)
	r.unjudged[offset] = r.latest
}

// judge notes the verdict on a span, and returns the late lines that have waited for it.
func (r *openRecords) judge(s span, reason shaper.Reason) (rest []span) {
	if !r.opened.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	record := r.unjudged[s.offset]
	if record == nil {
		return nil
	}
	delete(r.unjudged, s.offset)
	rest, *record = record.rest, openRecord{judged: true, reason: reason}
	for _, late := range rest {
		r.heldBytes -= int64(len(late.data))
	}
	return rest
}

// add takes late lines of the latest record, which start at some line of the input.
func (r *openRecords) add(s span, line int64) error {
	if !r.config.Drop {
		r.engine.Handle(s)
		return nil
	}
	r.mu.Lock()
	if !r.latest.judged {
		defer r.mu.Unlock()
		s.data = bytes.Clone(s.data)
		r.latest.rest = append(r.latest.rest, s)
		if r.heldBytes += int64(len(s.data)); r.heldBytes > r.config.MaxLine {
			return &TooLongError{line, r.config.MaxLine}
		}
		return nil
	}
	reason := r.latest.reason
	r.mu.Unlock()
	if reason == "" {
		r.engine.Handle(s)
	} else {
		r.engine.Discard(s, reason)
	}
	return nil
}
