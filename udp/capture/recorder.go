package capture

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/udp"
)

const (
	chunkSize = 256 << 10 // is worth writing at once
	maxChunks = 16 << 20 / chunkSize

	flushDelay     = 250 * time.Millisecond // the longest that a chunk waits to be filled
	noticeInterval = time.Second
	stallTimeout   = 5 * time.Second // how long a pipe may hold up a caller
)

var errTooSlow = errors.New("the file is not taking them fast enough")

var spareChunks = sync.Pool{New: func() any { return &packed{data: make([]byte, 0, chunkSize)} }}

// A Recorder saves datagrams to a pcap file, with their addresses, valid
// checksums and nanosecond times. It writes on a goroutine of its own, within a
// second of each datagram, so a slow or full disk costs records and never time.
// It holds at most 16 MiB, and is safe for concurrent use.
type Recorder struct {
	path    string
	file    atomic.Pointer[recordFile]
	writing sync.Mutex   // is held while the file is in use
	backlog chan *packed // for the writer
	blocks  atomic.Bool  // somebody waits for the writes, so each has a deadline
	flusher *time.Timer
	close   func() error

	mu      sync.Mutex
	filling *packed // nil after Close

	lossMu sync.Mutex
	notify func(error)
	notice *time.Timer // nil unless one is pending
	lost   int
	cause  error // of the latest loss
}

// NewRecorder records to the file at path. It creates one that only its owner
// can read, or adds to an earlier recording; any other content is refused with
// [ErrForeignFile]. While datagrams are being lost, notify hears of it about
// once a second, on another goroutine; it may be nil.
func NewRecorder(path string, notify func(error)) (*Recorder, error) {
	file, err := openRecording(path)
	if err != nil {
		return nil, err
	}
	return newRecorder(path, file, notify), nil
}

func newRecorder(path string, file *recordFile, notify func(error)) *Recorder {
	// One more chunk is being filled, and one written.
	r := &Recorder{path: path, notify: notify, backlog: make(chan *packed, maxChunks-2), filling: spareChunks.Get().(*packed)}
	r.file.Store(file)
	r.flusher = time.AfterFunc(math.MaxInt64, r.flush) // until the first datagram
	var writer sync.WaitGroup
	writer.Go(r.writeBacklog)
	r.close = sync.OnceValue(func() error {
		r.BlockWhenFull()
		r.mu.Lock()
		r.backlog <- r.filling
		r.filling = nil
		r.mu.Unlock()
		r.flusher.Stop()
		close(r.backlog)
		writer.Wait()
		return errors.Join(r.losses(), r.file.Load().Close())
	})
	return r
}

// Record adds a datagram to the capture. It copies payload and does not wait
// for the disk, until BlockWhenFull. After Close it does nothing.
func (r *Recorder) Record(at time.Time, from, to netip.AddrPort, payload []byte) {
	d, sinceEpoch := Datagram{Datagram: udp.Datagram{From: from, To: to, Payload: payload}}, time.Duration(at.UnixNano())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.filling == nil {
		return
	}
	added := r.filling.add(sinceEpoch, &d) || r.handOver(r.blocks.Load()) && r.filling.add(sinceEpoch, &d)
	if !added {
		r.lose(1, errTooSlow)
	} else if r.filling.count == 1 {
		r.flusher.Reset(flushDelay)
	}
}

// handOver gives the writer the chunk that is being filled. It reports false if
// the backlog is full and it may not wait.
func (r *Recorder) handOver(mayWait bool) bool {
	if len(r.backlog) == cap(r.backlog) && !mayWait {
		return false
	}
	r.backlog <- r.filling
	r.filling = spareChunks.Get().(*packed)
	return true
}

// flush hands over a chunk that is not full, once that takes no room from full ones.
func (r *Recorder) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.filling == nil || r.filling.count == 0:
	case len(r.backlog) > 0:
		r.flusher.Reset(flushDelay)
	default:
		r.handOver(true)
	}
}

// BlockWhenFull makes Record wait for the disk from now on, where it would
// have lost datagrams. A pipe that stalls for five seconds is given up on.
func (r *Recorder) BlockWhenFull() {
	if !r.blocks.Swap(true) {
		r.file.Load().renewDeadline()
	}
}

// Close writes what remains and closes the file. Its error says how many
// datagrams the capture lacks, if any. Every call returns once that is done,
// with the same result.
func (r *Recorder) Close() error { return r.close() }

// Reopen opens the file that the path names now, as after logrotate. Recording goes
// on in the old one until finish, which must be called, commits to the new. Every
// datagram is in one of the two, and the other is closed when finish returns.
func (r *Recorder) Reopen() (finish func(commit bool), err error) {
	if info, err := os.Stat(r.path); err == nil && os.SameFile(info, r.file.Load().info) {
		return func(bool) {}, nil
	}
	file, err := openRecording(r.path)
	if err != nil {
		return nil, err
	}
	return func(commit bool) {
		r.mu.Lock()
		if commit && r.filling != nil {
			file = r.file.Swap(file)
		}
		r.mu.Unlock()
		file.renewDeadline()
		r.writing.Lock()
		defer r.writing.Unlock()
		file.Close()
	}, nil
}

func (r *Recorder) writeBacklog() {
	for chunk := range r.backlog {
		r.writing.Lock()
		file := r.file.Load()
		if r.blocks.Load() {
			file.renewDeadline()
		}
		if err := file.write(chunk); err != nil {
			r.lose(chunk.count, err)
		}
		r.writing.Unlock()
		*chunk = packed{data: chunk.data[:0]}
		spareChunks.Put(chunk)
	}
}

// lose notifies from a timer, as a slow disk has blocked the writer just when there is most to say.
func (r *Recorder) lose(datagrams int, cause error) {
	r.lossMu.Lock()
	defer r.lossMu.Unlock()
	r.lost += datagrams
	r.cause = cause
	if r.notify != nil && r.notice == nil {
		r.notice = time.AfterFunc(noticeInterval, func() { r.notify(r.losses()) })
	}
}

// losses takes the place of any notice that is pending.
func (r *Recorder) losses() error {
	r.lossMu.Lock()
	defer r.lossMu.Unlock()
	if r.notice != nil {
		r.notice.Stop()
		r.notice = nil
	}
	if r.lost == 0 {
		return r.cause
	}
	return fmt.Errorf("%q lacks %d of its datagrams: %w", r.path, r.lost, r.cause)
}
