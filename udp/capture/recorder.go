package capture

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"
)

const (
	flushDelay     = 250 * time.Millisecond // the longest a datagram waits to be written
	noticeInterval = time.Second
)

var errTooSlow = errors.New("the file is not taking them fast enough")

// A Recorder saves datagrams to a pcap file, with their addresses, valid
// checksums and nanosecond times. It writes on a goroutine of its own, within a
// second of each datagram, so a slow or full disk costs records and never time.
// It holds at most 16 MiB, and is safe for concurrent use.
type Recorder struct {
	path   string
	file   *recordFile
	notify func(error)
	begun  chan struct{} // the backlog is no longer empty
	urgent chan struct{} // the backlog has a full chunk
	stop   chan struct{}
	done   sync.WaitGroup

	closeOnce sync.Once
	closeErr  error

	mu      sync.Mutex
	backlog backlog
	room    sync.Cond // the writer has taken a chunk
	closed  bool
	lost    int
	cause   error         // of the latest loss
	losing  chan struct{} // lost has grown
}

// NewRecorder records to the file at path. It creates one that only its owner
// can read, or adds to an earlier recording; any other content is refused with
// [ErrForeignFile]. While datagrams are being lost, notify hears of it about
// once a second, on another goroutine; it may be nil.
func NewRecorder(path string, notify func(error)) (*Recorder, error) {
	file, hasHeader, err := openRecording(path)
	if err != nil {
		return nil, err
	}
	return newRecorder(path, newRecordFile(file, hasHeader), notify), nil
}

func newRecorder(path string, file *recordFile, notify func(error)) *Recorder {
	r := &Recorder{
		path:   path,
		file:   file,
		notify: notify,
		begun:  make(chan struct{}, 1),
		urgent: make(chan struct{}, 1),
		losing: make(chan struct{}, 1),
		stop:   make(chan struct{}),
	}
	r.room.L = &r.mu
	r.done.Go(r.writeBacklogs)
	if notify != nil {
		r.done.Go(r.announceLosses)
	}
	return r
}

// Record adds a datagram to the capture. It copies payload and does not wait
// for the disk, until BlockWhenFull. After Close it does nothing.
func (r *Recorder) Record(at time.Time, from, to netip.AddrPort, payload []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.backlog.hasRoom(payload) && r.file.awaited.Load() {
		r.room.Wait()
	}
	switch {
	case r.closed:
		return
	case !r.backlog.hasRoom(payload):
		r.lose(1, errTooSlow)
		return
	}
	before := len(r.backlog.chunks)
	r.backlog.add(record{at, from, to, payload})
	switch {
	case before == 0:
		signal(r.begun)
	case len(r.backlog.chunks) > before:
		signal(r.urgent)
	}
}

// BlockWhenFull makes Record wait for the disk from now on, where it would
// have lost datagrams. A pipe that stalls for five seconds is given up on.
func (r *Recorder) BlockWhenFull() { r.file.setAwaited() }

// Close writes what remains and closes the file. Its error says how many
// datagrams the capture lacks, if any. Every call returns once that is done,
// with the same result.
func (r *Recorder) Close() error {
	r.closeOnce.Do(func() {
		r.mu.Lock()
		r.closed = true
		r.mu.Unlock()
		r.BlockWhenFull()
		close(r.stop)
		r.done.Wait()
		r.closeErr = errors.Join(r.losses(), r.file.Close())
	})
	return r.closeErr
}

func (r *Recorder) writeBacklogs() {
	r.write(new(chunk)) // a file is valid, with its header, before the first datagram
	for stopped := false; !stopped; {
		stopped = r.awaitBacklog()
		for more := true; more; {
			more = r.writeOldest()
		}
	}
}

// writeOldest writes one chunk, if there is one, and reports whether others were behind it.
func (r *Recorder) writeOldest() (more bool) {
	r.mu.Lock()
	oldest := r.backlog.take()
	more = len(r.backlog.chunks) > 0
	r.mu.Unlock()
	r.room.Broadcast()
	if oldest != nil {
		r.write(oldest)
		oldest.release()
	}
	return more
}

func (r *Recorder) write(c *chunk) {
	if err := r.file.write(c); err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lose(c.records, err)
	}
}

// awaitBacklog sleeps until the backlog is due, with no timer while it is empty.
func (r *Recorder) awaitBacklog() (stopped bool) {
	select {
	case <-r.begun:
	case <-r.stop:
		return true
	}
	select {
	case <-r.urgent:
	case <-time.After(flushDelay):
	case <-r.stop:
		return true
	}
	return false
}

// announceLosses runs apart from the writer, which a slow disk has blocked just
// when there is most to say.
func (r *Recorder) announceLosses() {
	for {
		select {
		case <-r.losing:
			r.notify(r.losses())
		case <-r.stop:
			return
		}
		select {
		case <-time.After(noticeInterval):
		case <-r.stop:
			return
		}
	}
}

func (r *Recorder) lose(datagrams int, cause error) {
	r.lost += datagrams
	r.cause = cause
	signal(r.losing)
}

func (r *Recorder) losses() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.cause == nil:
		return nil
	case r.lost == 0:
		return r.cause
	}
	return fmt.Errorf("%q lacks %d of its datagrams: %w", r.path, r.lost, r.cause)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
