package runner

import "time"

// A status that means "too fast" may have other causes: curl --fail exits with
// 22 for a 404 too. So a retry is put off until a command that started
// after the refusal has succeeded. If it is then refused again, the fault is
// taken to be its own, and the pace stays.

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
	if !r.lastGoodStart.After(t.refusedAt) && hasNewLine && len(r.toRetry) < maxPutOff {
		return nil, r.counts.Left
	}
	r.toRetry = r.toRetry[1:]
	return t, r.counts.Left
}

// slowDown halves the pace for a refusal, unless the fault is the line's own.
// With keys that cannot be told, as the successes may be those of other keys.
func (r *Runner) slowDown(t *task, startedAt time.Time) {
	var ownFault bool
	r.update(func() { ownFault = r.config.Key == nil && t.retries > 0 && r.lastGoodStart.After(t.refusedAt) })
	if !ownFault {
		r.driver.SlowDown(t, startedAt)
	}
	t.refusedAt = time.Now()
}

// speedUp raises the pace for a success.
func (r *Runner) speedUp(t *task, startedAt time.Time) {
	r.driver.SpeedUp(t)
	r.update(func() {
		if startedAt.After(r.lastGoodStart) {
			r.lastGoodStart = startedAt
		}
	})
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
