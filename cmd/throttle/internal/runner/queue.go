package runner

import "time"

// A fifo is a queue of tasks, linked through them.
type fifo struct{ first, last *task }

func (q *fifo) push(t *task) {
	if q.first == nil {
		q.first = t
	} else {
		q.last.next = t
	}
	q.last = t
}

func (q *fifo) pop() *task {
	t := q.first
	q.first, t.next = t.next, nil
	if q.first == nil {
		q.last = nil
	}
	return t
}

// A keyQueue holds the waiting lines of one key, and chooses which starts next and when.
// It is plain state that is handed the time.
type keyQueue struct {
	fresh, retries fifo
	pace           pace

	lastStart     time.Time
	lastGoodStart time.Time // of a try that succeeded
	lastWasRetry  bool
}

// next returns the queue whose first line is to start next, and its earliest time.
//
// A retry takes turns with new lines once a later try has succeeded. Until then it
// leaves the turns to new lines, so that an outage does not use up its tries.
func (k *keyQueue) next() (from *fifo, at time.Time) {
	at = k.lastStart.Add(k.pace.gap())
	retry := k.retries.first
	serverIsUp := retry != nil && k.lastGoodStart.After(retry.refusedAt)
	switch {
	case k.fresh.first != nil && (!serverIsUp || k.lastWasRetry):
		return &k.fresh, at
	case retry == nil:
		return nil, at
	case !serverIsUp:
		at = later(at, retry.refusedAt.Add(k.pace.retryWait(retry.refusalsInARow)))
	case retry.retries%2 == 0:
		// A server that takes every other start would otherwise refuse just the retries.
		at = later(at, k.lastStart.Add(max(2*k.pace.gap(), k.pace.retryWait(1))))
	}
	return &k.retries, at
}

func (k *keyQueue) started(t *task, now time.Time) {
	if k.lastStart.IsZero() {
		k.pace.since = now
	}
	t.startedAt, k.lastStart = now, now
	k.lastWasRetry = t.retries > 0
}

func (k *keyQueue) succeeded(t *task, now time.Time) {
	k.lastGoodStart = later(k.lastGoodStart, t.startedAt)
	k.pace.succeeded(t.retries > 0, now)
}

// refused notes a try that ended with "too fast". Ceiling is the rate of the user's limit.
func (k *keyQueue) refused(t *task, ceiling float64, now time.Time) {
	k.pace.refused(t.retries > 0, t.startedAt, ceiling)
	if k.lastGoodStart.After(t.refusedAt) {
		t.refusalsInARow = 0
	}
	t.refusalsInARow++
	t.refusedAt = now
}

func (k *keyQueue) retry(t *task) {
	t.retries++
	k.retries.push(t)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
