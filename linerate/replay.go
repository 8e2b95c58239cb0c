package linerate

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/timeline"
)

// replay is the stage that hands each unit to the limit when its own time has
// come, in the order of the input.
type replay struct {
	sequencer
	limit *batcher

	// Each unit is due at began + (its time - origin) / speed. As no wait is
	// measured from the one before, lateness does not add up.
	origin int64
	began  time.Time
	latest int64 // the greatest time that has come
}

func newReplay(p *Pipe, hooks *shaper.Hooks[span]) *replay {
	r := &replay{limit: newBatcher(p, hooks)}
	r.init(p, r.emit, replayCarriesOn)
	return r
}

// replayCarriesOn lets lines be late, or entries have several lines: those
// simply leave at once. A log with hardly any times would leave as a flood.
func replayCarriesOn(err error, _ event) bool {
	untrusted, ok := errors.AsType[*timeline.UntrustedError](err)
	return isLateness(err) || ok && errors.Is(err, timeline.ErrUntimed) && 5*untrusted.Strays <= 4*untrusted.Of
}

// emit takes a unit's time from the sorter, which has mended strays and jumps back.
func (r *replay) emit(at time.Time, n serial) {
	u := r.held.at(n)
	u.ready = true
	if !at.IsZero() {
		u.at = at.UnixNano()
	}
}

func (r *replay) catchUp(why event) error {
	err := r.letGo(why)
	r.play()
	for r.held.overflows() && r.sorter.Release() {
		r.play()
	}
	return cmp.Or(err, r.limit.catchUp(why))
}

func (r *replay) play() {
	for ; r.held.firstIsReady(); r.held.pop() {
		u := r.held.at(r.held.first)
		if u.timed {
			r.waitFor(u.at)
		}
		_ = r.limit.add(&unit{start: r.held.start, end: u.end, tokens: u.tokens, role: u.role}) // never fails
	}
}

// waitFor returns when a time of the log has come, or the Pipe is stopped.
func (r *replay) waitFor(at int64) {
	if r.began.IsZero() {
		r.began = time.Now()
		r.origin, r.latest = at, at
	}
	if at <= r.latest {
		return
	}
	const longest = math.MaxInt64 / 2 // keeps the sums below from overflowing
	elapsed := time.Since(r.began)
	due := time.Duration(min(float64(at-r.origin)/r.config.Speed, longest))
	if due <= elapsed {
		// Note how far the replay has got, so that units due by now need not read the clock.
		r.latest = max(at, r.origin+int64(min(float64(elapsed)*r.config.Speed, longest)))
		return
	}
	r.limit.handOver()
	timer := time.NewTimer(time.Until(r.began.Add(due)))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.engine.stopping:
	}
	r.latest = at
}
