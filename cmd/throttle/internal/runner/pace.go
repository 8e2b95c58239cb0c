package runner

import (
	"cmp"
	"math"
	"time"
)

// The figures of the back-off. TestThePaceFindsAHiddenLimit shows what they achieve.
const (
	// maxHalvings bounds what refusals can do before speed is known to be their cause.
	maxHalvings = 3
	// recovery is how much of a halving each other try takes back.
	recovery = 0.25

	// A cut goes to cutTo of the rate that the server accepted, and each success adds
	// climb of that rate. So about 20 successes lie between two refusals.
	cutTo = 0.9
	climb = 1.0 / 50
	// maxFall bounds one cut, since an outage or a pause in the input lowers the accepted rate too.
	maxFall = 4

	maxRetryWait = 30 * time.Second
)

// A pace spaces the starts of one key, to find a limit that only the server knows.
// Rates are in starts a second.
//
// A status that means "too fast" may have other causes: curl --fail exits with 22
// for a 404 too. So a refusal slows the key only briefly, and by a bounded factor.
// The lasting cut comes when a refused line succeeds, which a 404 never does.
type pace struct {
	ceiling  float64 // the rate of the user's limit; 0 until the first refusal
	halvings float64
	rate     float64 // since the last cut; 0 once it has climbed back to the ceiling
	accepted float64 // by the server, between the last two cuts
	best     float64 // the highest such rate
	level    float64 // the highest since the rate last went back up

	since     time.Time // the last cut, or the first start
	successes int       // since then
	refusals  int       // of tries that started since then
}

// gap is the least time between two starts.
func (p *pace) gap() time.Duration {
	if p.halvings == 0 && p.rate == 0 {
		return 0
	}
	return seconds(math.Exp2(p.halvings) / p.base())
}

// base is the rate that halvings apply to. Under a limit with a long window, the
// rate climbs far past what is accepted before the first refusal comes.
func (p *pace) base() float64 {
	if p.halvings >= maxHalvings-1 && p.accepted > 0 {
		return min(p.accepted, cmp.Or(p.rate, p.ceiling))
	}
	return cmp.Or(p.rate, p.ceiling)
}

// retryWait is how long a line waits after n refusals with no success between them.
func (p *pace) retryWait(n int) time.Duration {
	return seconds(min(math.Exp2(float64(n))/p.base(), maxRetryWait.Seconds()))
}

func (p *pace) refused(isRetry bool, started time.Time, ceiling float64) {
	p.ceiling = ceiling
	if started.Before(p.since) {
		return // it says nothing about the present rate
	}
	p.refusals++
	if isRetry {
		p.halvings = max(p.halvings-recovery, 0)
	} else {
		p.halvings = min(p.halvings+1, maxHalvings)
	}
}

func (p *pace) succeeded(isRetry bool, now time.Time) {
	p.successes++
	p.halvings = max(p.halvings-recovery, 0)
	switch {
	case isRetry && p.refusals > 0:
		p.cut(now)
	case p.rate > 0:
		if p.rate += climb * max(p.accepted, p.rate); p.rate >= p.ceiling {
			p.rate = 0
		}
	}
}

// cut sets the rate from what the server has accepted since the last cut.
//
// Under a limit, that figure stays level. If it halves as the cuts go on, the refusals have
// some other cause, such as errors at random, so the rate goes back up.
func (p *pace) cut(now time.Time) {
	measured := float64(p.successes) / now.Sub(p.since).Seconds()
	accepted := max(measured, cmp.Or(p.accepted, p.ceiling)/maxFall)
	best, level := max(p.best, measured), max(p.level, measured)
	if measured < level/2 {
		accepted, level = 2*best, 0
	}
	accepted = min(accepted, p.ceiling)
	*p = pace{ceiling: p.ceiling, best: best, level: level, rate: cutTo * accepted, accepted: accepted, since: now}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

type fifo []*task

func (q *fifo) push(t *task) { *q = append(*q, t) }

func (q *fifo) pop() *task {
	t := (*q)[0]
	(*q)[0] = nil // or the array would keep the line in memory
	*q = (*q)[1:]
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
	var retry *task
	if len(k.retries) > 0 {
		retry = k.retries[0]
	}
	serverIsUp := retry != nil && k.lastGoodStart.After(retry.refusedAt)
	switch {
	case len(k.fresh) > 0 && (!serverIsUp || k.lastWasRetry):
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
