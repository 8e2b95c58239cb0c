package runner

import (
	"maps"
	"slices"
	"sync"
)

// A result is how a line ended for good, with the output that is still to be written.
type result struct {
	*task
	failure  error // nil for a success
	captures []*capture
}

// A sequence passes results on, one at a time, and in the input's order if it is asked to.
type sequence struct {
	inOrder bool
	deliver func(result)

	// mu is held during a delivery, so that a stalled output holds up the jobs.
	mu      sync.Mutex
	next    int64
	waiting map[int64]result // by index
	closed  bool
}

func (s *sequence) add(r result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
	case !s.inOrder:
		s.deliver(r)
	default:
		s.waiting[r.index] = r
		for r, ok := s.waiting[s.next]; ok; r, ok = s.waiting[s.next] {
			delete(s.waiting, s.next)
			s.next++
			s.deliver(r)
		}
	}
}

// close returns, in order, the results that wait for a line that a stop has left.
func (s *sequence) close() (stranded []result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, index := range slices.Sorted(maps.Keys(s.waiting)) {
		stranded = append(stranded, s.waiting[index])
	}
	return stranded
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
		r.config.OnFailure(res.number, res.text, res.failure)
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
	for _, res := range r.results.close() {
		if r.done != nil {
			r.abandon(res)
		} else {
			r.deliver(res)
		}
	}
	if stdout := r.outputs[0]; r.done != nil && stdout.midLine { // the next run may append to it
		if stdout.endLine(); stdout.err != nil {
			r.fail(stdout.err)
		}
	}
}
