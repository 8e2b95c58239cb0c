package runner

import (
	"context"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper/driver"
)

const (
	// readAhead is how many new lines wait where there are no keys. With keys, reading
	// goes on up to driver.QueueMemory, so that a busy key does not hide the others.
	readAhead = 64
	// taskMemory and keyMemory are the bookkeeping for a line and a key, here and in the Driver.
	taskMemory = 384
	keyMemory  = 768
	// paceMemory is how long a key with no lines keeps a lowered pace.
	paceMemory = time.Minute
)

// A key is the lines that share a limit.
type key struct {
	keyQueue
	name    string
	offered bool // a line is on its way through the Driver
	running int
	timer   *time.Timer
}

// A schedule holds the lines that wait, and offers them to the Driver: one line of
// a key at a time, and none while the key's pace or its number of jobs holds it back.
type schedule struct {
	keyed      bool
	jobsPerKey int

	mu        sync.Mutex
	hasOffer  sync.Cond
	hasRoom   sync.Cond
	keys      map[string]*key
	offers    fifo
	unstarted int   // lines that have had no try
	memory    int64 // of the keys, and of each line from reserve to release
	lines     int   // from reserve to release
	ended     bool  // no more lines will be added
	stopped   bool
}

func newSchedule(keyed bool, jobsPerKey int) *schedule {
	s := &schedule{keyed: keyed, jobsPerKey: jobsPerKey, keys: map[string]*key{}}
	s.hasOffer.L, s.hasRoom.L = &s.mu, &s.mu
	return s
}

// reserve waits for room for a new line, which it holds until release. It fails after a stop.
func (s *schedule) reserve(t *task) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.stopped && s.isFull() {
		s.hasRoom.Wait()
	}
	s.memory += t.size()
	s.lines++
	return !s.stopped
}

// add queues a line that has its room.
func (s *schedule) add(t *task, keyName []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.key = s.keys[string(keyName)]; t.key == nil {
		t.key = &key{name: string(keyName)}
		s.keys[t.key.name] = t.key
		s.memory += t.key.size()
	}
	s.unstarted++
	t.key.fresh.push(t)
	s.review(t.key)
}

func (s *schedule) isFull() bool {
	return s.lines > 0 && s.memory >= driver.QueueMemory || !s.keyed && s.unstarted >= readAhead
}

func (k *key) size() int64  { return keyMemory + int64(len(k.name)) }
func (t *task) size() int64 { return taskMemory + int64(cap(t.text)) }

// review follows each change to a key. It offers the key's next line, or sets the
// key's timer, or forgets the key.
func (s *schedule) review(k *key) {
	if k.offered || k.running >= s.jobsPerKey || s.keys[k.name] != k {
		return
	}
	from, at := k.next()
	if from == nil && k.running > 0 {
		return
	}
	if from == nil && (k.pace.gap() > 0 || !s.keyed) {
		at = at.Add(paceMemory)
	}
	switch wait := time.Until(at); {
	case wait > 0:
		s.reviewAfter(k, wait)
	case from == nil:
		delete(s.keys, k.name)
		s.memory -= k.size()
		s.hasRoom.Signal()
	default:
		k.offered = true
		s.offers.push(from.pop())
		s.hasOffer.Signal()
	}
}

func (s *schedule) reviewAfter(k *key, wait time.Duration) {
	if k.timer != nil {
		k.timer.Reset(wait)
		return
	}
	k.timer = time.AfterFunc(wait, func() { s.change(k, func() {}) })
}

func (s *schedule) change(k *key, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.review(k)
}

// feed calls offer for each line whose turn has come. It returns when every line
// has been released, which it reports, or when ctx ends.
func (s *schedule) feed(ctx context.Context, offer func(*task)) (finished bool) {
	defer context.AfterFunc(ctx, s.stop)()
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.stopped {
		switch {
		case len(s.offers) > 0:
			t := s.offers.pop()
			s.mu.Unlock()
			offer(t)
			s.mu.Lock()
		case s.ended && s.lines == 0:
			return true
		default:
			s.hasOffer.Wait()
		}
	}
	return false
}

func (s *schedule) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	s.hasOffer.Signal()
	s.hasRoom.Signal()
}

// endInput says that no more lines will be added.
func (s *schedule) endInput() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.hasOffer.Signal()
}

// started notes that an offered line's command runs.
func (s *schedule) started(t *task, at time.Time) {
	s.change(t.key, func() {
		t.key.offered = false
		t.key.running++
		t.key.started(t, at)
		if t.retries > 0 {
			return
		}
		// The reader is woken for many lines at once.
		if s.unstarted--; s.unstarted == readAhead/2 {
			s.hasRoom.Signal()
		}
	})
}

// succeeded, refused and failed are the ways in which a try ends.
func (s *schedule) succeeded(t *task) {
	s.change(t.key, func() {
		t.key.running--
		t.key.succeeded(t, time.Now())
	})
}

func (s *schedule) refused(t *task, ceiling float64, retry bool) {
	s.change(t.key, func() {
		t.key.running--
		t.key.refused(t, ceiling, time.Now())
		if retry {
			t.key.retry(t)
		}
	})
}

func (s *schedule) failed(t *task) { s.change(t.key, func() { t.key.running-- }) }

// release forgets a line that needs nothing more.
func (s *schedule) release(t *task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory >= driver.QueueMemory {
		s.hasRoom.Signal()
	}
	s.memory -= t.size()
	if s.lines--; s.lines == 0 {
		s.hasOffer.Signal()
	}
}
