package runner

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"
)

// statusTimedOut is what a command that ran out of time counts as, as in timeout(1).
const statusTimedOut = 124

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
	if jobBound && r.isLimited() {
		r.config.Notice("--jobs %d sets the pace, not the limit: raise --jobs to go faster", r.config.Jobs)
	}
	deadline := startedAt.Add(r.config.Timeout - r.suspended)
	r.waiting.Go(func() {
		// The job is freed last, so that a crash repeats no more than Jobs lines.
		defer r.freeJob(p, t)
		if p == nil { // the arguments are too long together
			r.schedule.failed(t)
			r.finish(result{task: t, failure: errArgumentTooLong})
			return
		}
		if p.stdin != nil {
			go p.feed(t.text, !r.config.Null)
		}
		var watching sync.WaitGroup
		watching.Go(func() { p.timedOut, p.interrupted = r.watch(p, deadline) })
		p.wait()
		watching.Wait()
		r.conclude(t, p)
	})
}

// watch ends a command on an interrupt, or at a deadline that does not count the
// time for which the run is suspended.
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
func (r *Runner) conclude(t *task, p *process) {
	if p.timedOut {
		p.status = statusTimedOut
	}
	res := result{task: t, captures: p.captures}
	if p.status != 0 {
		res.failure = r.describeFailure(p, t.retries)
	}
	tooFast := slices.Contains(r.config.RetryOn, p.status)
	switch {
	case p.err != nil:
		r.fail(p.err)
		r.abandon(res)
	case p.status == 0:
		r.schedule.succeeded(t)
		r.finish(res)
	case p.interrupted:
		r.keepMessages(p.captures)
	case tooFast && t.retries < r.config.Retries:
		r.keepMessages(p.captures)
		r.noteRetry(t, p.status)
		r.schedule.refused(t, r.ceiling(), true)
	case tooFast:
		r.schedule.refused(t, r.ceiling(), false)
		r.finish(res)
	default:
		r.schedule.failed(t)
		r.finish(res)
	}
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

func (r *Runner) describeFailure(p *process, retries int) error {
	text := fmt.Sprint("exit status ", p.status)
	switch {
	case p.timedOut:
		text = fmt.Sprintf("timed out after %v (status %d)", r.config.Timeout, p.status)
	case p.status < 0:
		text = "signal: " + p.killedBy.String()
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
	if !first {
		return
	}
	r.config.Notice(`line %d: exit status %d means "too fast": slowing down, and retrying such lines`, t.number, status)
	const curlHTTPError = 22
	if status == curlHTTPError {
		r.config.Notice("hint: curl --fail exits with 22 for a 404 too, which is then tried %d times; a script can exit with 75 for a 429 only", r.config.Retries+1)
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

// A result is how a line ended for good, with the output that is still to be written.
type result struct {
	*task
	failure  error // nil for a success
	captures []*capture
}

// finish delivers results one at a time, and in the input's order under KeepOrder.
func (r *Runner) finish(res result) {
	r.delivering.Lock()
	defer r.delivering.Unlock()
	switch {
	case r.settled:
	case !r.config.KeepOrder:
		r.deliver(res)
	default:
		r.early[res.index] = res
		for res, ok := r.early[r.nextIndex]; ok; res, ok = r.early[r.nextIndex] {
			delete(r.early, r.nextIndex)
			r.nextIndex++
			r.deliver(res)
		}
	}
}

// deliver writes a line's output, and only then records the line.
func (r *Runner) deliver(res result) {
	defer r.schedule.release(res.task)
	journal, count := r.done, &r.counts.Done
	if res.failure != nil {
		journal, count = r.failed, &r.counts.Failed
	}
	var err error
	for _, c := range res.captures {
		if err == nil {
			err = c.write(nil)
		}
	}
	if err == nil && res.failure == nil && r.done != nil {
		r.addCheckpoint()
	}
	// A resumed run tries the failed lines again, and must not list them twice.
	if err == nil && (res.failure == nil || !journal.take(res.text)) {
		err = journal.record(res.text)
	}
	if err != nil {
		r.fail(err)
		r.abandon(res)
		return
	}
	if res.failure != nil {
		r.config.Notice("line %d failed: %v: %s", res.number, res.failure, quoteLine(res.text))
	}
	if errors.Is(res.failure, errArgumentTooLong) && !r.hinted {
		r.hinted = true
		r.config.Notice("hint: with --stdin, the command reads the line as its input")
	}
	r.update(func() {
		*count++
		r.counts.Left--
	})
}

// abandon leaves a line for the next run, although its command has ended.
func (r *Runner) abandon(res result) {
	for _, c := range res.captures {
		c.discard()
	}
	if res.failure == nil {
		r.update(func() { r.counts.Unsaved++ })
	}
}

// settle deals with the results that a stop has stranded. If the run can be resumed
// they are left for then, since output that was written now would be out of order.
func (r *Runner) settle() {
	r.delivering.Lock()
	defer r.delivering.Unlock()
	r.settled = true
	for _, index := range slices.Sorted(maps.Keys(r.early)) {
		if r.done != nil {
			r.abandon(r.early[index])
		} else {
			r.deliver(r.early[index])
		}
	}
	if stdout := r.outputs[0]; r.done != nil && stdout.midLine { // the next run may append to it
		if stdout.endLine(); stdout.err != nil {
			r.fail(stdout.err)
		}
	}
}

var urlPassword = regexp.MustCompile(`(://[^/\s:]*:)[^/\s]*@`)

// quoteLine shows the start of a line, without the password of a URL.
func quoteLine(line []byte) string {
	const shown = 200
	line = urlPassword.ReplaceAll(line, []byte("${1}xxxxx@"))
	if len(line) > shown {
		return fmt.Sprintf("%q...", line[:shown])
	}
	return fmt.Sprintf("%q", line)
}
