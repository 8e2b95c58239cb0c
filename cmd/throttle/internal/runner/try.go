package runner

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"
)

// StatusTimedOut is what a command that ran out of time counts as, as in timeout(1).
const StatusTimedOut = 124

// An ending is how one try ended.
type ending struct {
	exit
	timedOut, interrupted bool
	captures              []*capture
	err                   error // of its output, or the reason why it did not start
}

// start is the Forward callback.
func (r *Runner) start(t *task) {
	r.starting.Lock()
	defer r.starting.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	args, _ := r.config.Command.arguments(t.text) // admit has checked them
	startedAt := time.Now()
	r.schedule.started(t, startedAt)
	p, err := r.config.Command.start(args, r.outputs)
	if err != nil && !errors.Is(err, syscall.E2BIG) {
		r.fail(fmt.Errorf("line %d: %w", t.number, err))
		return
	}
	var jobBound bool
	r.update(func() {
		if t.retries == 0 {
			r.started = r.started.Plus(t.cost)
		}
		if p != nil {
			r.running[p] = struct{}{}
		}
		jobBound = r.bottleneck.started(startedAt, len(r.running) == r.config.Jobs)
	})
	if jobBound {
		r.config.OnJobBound()
	}
	deadline := startedAt.Add(r.config.Timeout - r.suspended)
	r.waiting.Go(func() {
		// The job is freed last, so that a crash repeats no more than Jobs lines.
		defer r.freeJob(p, t)
		if p == nil { // the arguments are too long together
			r.schedule.failed(t)
			r.results.add(result{task: t, failure: ErrArgumentTooLong})
			return
		}
		r.conclude(t, r.supervise(t, p, deadline))
	})
}

// supervise waits for a command, and ends it at its deadline or on an interrupt.
func (r *Runner) supervise(t *task, p *process, deadline time.Time) (e ending) {
	if p.stdin != nil {
		newline := []byte("\n")
		if r.config.Null {
			newline = nil
		}
		go p.feed(t.text, newline)
	}
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		e.timedOut, e.interrupted = r.watch(p, deadline)
	}()
	e.exit, e.err = p.wait()
	<-watched
	e.captures = p.captures
	if e.timedOut {
		e.status = StatusTimedOut
	}
	return e
}

// watch takes a deadline that does not count the time for which the run is suspended.
func (r *Runner) watch(p *process, deadline time.Time) (timedOut, interrupted bool) {
	left := func() time.Duration {
		r.starting.Lock()
		defer r.starting.Unlock()
		return time.Until(deadline) + r.suspended
	}
	for {
		var expired <-chan time.Time
		if r.config.Timeout > 0 {
			expired = time.After(left())
		}
		select {
		case <-p.ended:
			return false, false
		case <-r.interrupted:
			p.terminate(r.interruptedBy)
			return false, true
		case <-expired:
			if left() <= 0 {
				p.terminate(syscall.SIGTERM)
				return true, false
			}
		}
	}
}

// conclude acts on the end of a try: the line is done, failed, tried again or left.
func (r *Runner) conclude(t *task, e ending) {
	res := result{task: t, captures: e.captures}
	if e.status != 0 {
		res.failure = r.describeFailure(e, t.retries)
	}
	tooFast := slices.Contains(r.config.RetryOn, e.status)
	switch {
	case e.err != nil:
		r.fail(e.err)
		r.abandon(res)
		return
	case e.status == 0:
		r.schedule.succeeded(t)
	case e.interrupted:
		r.keepMessages(e.captures)
		return
	case tooFast && t.retries < r.config.Retries:
		r.keepMessages(e.captures)
		r.noteRetry(t, e.status)
		r.schedule.refused(t, r.ceiling(), true)
		return
	case tooFast:
		r.schedule.refused(t, r.ceiling(), false)
	default:
		r.schedule.failed(t)
	}
	r.results.add(res)
}

// keepMessages writes the stderr of a try that is not the line's last. Its stdout,
// such as an error page or half a document, would spoil the output.
func (r *Runner) keepMessages(captures []*capture) {
	for _, c := range captures {
		if c.to != r.outputs[len(r.outputs)-1] && !c.to.byLine {
			c.discard()
		} else if err := c.write(nil); err != nil {
			r.fail(err)
		}
	}
}

func (r *Runner) describeFailure(e ending, retries int) error {
	text := e.String()
	if e.timedOut {
		text = fmt.Sprintf("timed out after %v (status %d)", r.config.Timeout, StatusTimedOut)
	}
	if retries > 0 {
		text += fmt.Sprintf(", after %d tries", retries+1)
	}
	return errors.New(text)
}

func (r *Runner) noteRetry(t *task, status int) {
	var first bool
	r.update(func() {
		first = r.counts.Retries == 0
		r.counts.Retries++
	})
	if first {
		r.config.OnFirstRetry(t.number, status)
	}
}

func (r *Runner) freeJob(p *process, t *task) {
	r.driver.Sent(t.cost)
	r.update(func() {
		delete(r.running, p)
		r.bottleneck.ended(time.Now())
		r.finished++
		r.driver.PassUpTo(r.finished + int64(r.config.Jobs))
	})
}
