package runner

import "time"

// A status that means "too fast" may have other causes: curl --fail exits with
// 22 for a 404 too. So a retry is put off until a command that started
// after the refusal has succeeded. If it is then refused again, although
// another line of its key got through, the pace stays.

// ownFaultAfter is how many such refusals show that the fault is the line's own.
// What it took from the pace is then given back, and it takes no more. One is
// too few: a server that is at its limit also refuses a retry now and then.
const ownFaultAfter = 2

// A refusal is the history of a line that has been refused.
type refusal struct {
	key       *refusedKey
	at        time.Time // of the last refusal
	ownFaults int       // how often it was refused again after its key had had a success
	fall      float64   // what it has taken from the pace, in starts a second
}

// A refusedKey is a key that has lines to be tried again.
type refusedKey struct {
	name          string
	lines         int
	lastGoodStart time.Time
}

// maxPutOff bounds the retries that wait for a success, as while a server is down.
const maxPutOff = 64

// nextRetry takes the oldest line that is to be tried again, if any. It
// is put off only if a new line is there to run in its place.
func (r *Runner) nextRetry(hasNewLine bool) (t *task, left int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.toRetry) == 0 {
		return nil, r.counts.Left
	}
	t = r.toRetry[0]
	if !r.lastGoodStart.After(t.refusal.at) && hasNewLine && len(r.toRetry) < maxPutOff {
		return nil, r.counts.Left
	}
	r.toRetry = r.toRetry[1:]
	return t, r.counts.Left
}

// slowDown halves the pace for a refusal, unless the fault seems to be the line's own.
func (r *Runner) slowDown(t *task, startedAt time.Time) {
	othersSucceeded := r.noteRefusal(t)
	switch refusal := t.refusal; {
	case refusal.ownFaults >= ownFaultAfter:
		r.driver.UndoSlowDown(t, refusal.fall)
		refusal.fall = 0
	case !othersSucceeded:
		refusal.fall += r.driver.SlowDown(t, startedAt)
	}
}

// noteRefusal reports whether the line's key has had a success since its last refusal.
func (r *Runner) noteRefusal(t *task) (othersSucceeded bool) {
	name := r.keyOf(t)
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.refusal == nil {
		if r.refusedKeys[name] == nil {
			r.refusedKeys[name] = &refusedKey{name: name}
		}
		t.refusal = &refusal{key: r.refusedKeys[name]}
		t.refusal.key.lines++
	} else if t.refusal.key.lastGoodStart.After(t.refusal.at) {
		othersSucceeded = true
		t.refusal.ownFaults++
	}
	t.refusal.at = time.Now()
	return othersSucceeded
}

// forgetRefusal is for a line that is done or has failed. The caller holds r.mu.
func (r *Runner) forgetRefusal(t *task) {
	if t.refusal == nil {
		return
	}
	key := t.refusal.key
	if key.lines--; key.lines == 0 {
		delete(r.refusedKeys, key.name)
	}
}

// speedUp raises the pace for a success.
func (r *Runner) speedUp(t *task, startedAt time.Time) {
	r.driver.SpeedUp(t)
	name := r.keyOf(t)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastGoodStart = later(r.lastGoodStart, startedAt)
	if key := r.refusedKeys[name]; key != nil {
		key.lastGoodStart = later(key.lastGoodStart, startedAt)
	}
}

func (r *Runner) keyOf(t *task) string {
	if r.config.Key == nil {
		return ""
	}
	return string(r.config.Key(t.text))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// retry hands a line that exited with status back to the feeder.
func (r *Runner) retry(t *task, status int) {
	var first bool
	r.update(func() {
		first = r.counts.Retries == 0
		t.retries++
		r.counts.Retries++
		r.toRetry = append(r.toRetry, t)
	})
	if first {
		r.config.OnFirstRetry(t.number, status)
	}
}
