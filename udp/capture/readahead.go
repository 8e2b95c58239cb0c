package capture

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
)

const (
	batchFrames  = 1024
	batchesAhead = 4

	// ringSize holds the frames of a walk, those that its visitor may still use,
	// the batches in the channel, and the one at each end of it. So the reader can
	// never reach a slot that is in use.
	ringSize = maxHeldFrames + (checkpointsKept+batchesAhead+2)*batchFrames
)

// A readAhead reads and decodes frames on a goroutine of its own. That uses a
// second core, and lets a walk act, or give up, while a read is blocked.
type readAhead struct {
	ring    [ringSize / batchFrames][]entry // made as needed, as most captures are small
	batches chan batch
	stop    chan struct{}
	retired atomic.Uint64 // how many frames the walk is done with

	// These belong to the goroutine.
	reader     *Reader
	source     io.Reader
	decoder    decoder
	read, sent uint64
	spent      []spentBuffer
}

// A batch announces frames in the ring.
type batch struct {
	frames uint64 // how many there have been in all
	err    error  // why no more will come, or nil
}

// A spentBuffer can be used again once so many frames have retired.
type spentBuffer struct {
	buffer []byte
	frames uint64
}

var errStopped = errors.New("the walk has ended")

// startReadAhead takes over r until the last batch, or until stop is closed.
// A read that is blocked at that moment is left to finish alone.
func startReadAhead(r *Reader) *readAhead {
	a := &readAhead{batches: make(chan batch, batchesAhead), stop: make(chan struct{}), reader: r, source: r.in.source}
	r.in.source = a
	r.in.exchange = a.exchange
	go func() { _ = a.send(a.readAll()) }()
	return a
}

func (a *readAhead) entry(n uint64) *entry { return &a.ring[n%ringSize/batchFrames][n%batchFrames] }

func (a *readAhead) readAll() error {
	var p packet
	for {
		if a.read < ringSize && a.read%batchFrames == 0 {
			a.ring[a.read/batchFrames] = make([]entry, batchFrames)
		}
		e := a.entry(a.read)
		*e = entry{offset: a.reader.in.offset}
		if err := a.reader.Read(&e.frame); err != nil {
			return err
		}
		e.content = a.decoder.frame(&e.frame, &p)
		if e.content == contentDatagram && !a.decoder.datagram(&p, &e.datagram) {
			e.content = contentUnopened
		}
		if a.read++; a.read-a.sent == batchFrames {
			if err := a.send(nil); err != nil {
				return err
			}
		}
	}
}

// Read reads the source, which may block, once the frames so far are sent.
func (a *readAhead) Read(p []byte) (int, error) {
	if err := a.send(nil); err != nil {
		return 0, err
	}
	return a.source.Read(p)
}

func (a *readAhead) send(end error) error {
	a.sent = a.read
	select {
	case a.batches <- batch{a.read, end}:
		return nil
	case <-a.stop:
		return errStopped
	}
}

// exchange is the input's: it keeps a buffer until its frames have retired.
func (a *readAhead) exchange(spent []byte) (spare []byte) {
	if n := len(a.spent); n > 0 && a.spent[n-1].frames == a.read {
		return spent // no frame has been read from it
	}
	if cap(spent) == bufferSize { // a larger one is left to the collector
		a.spent = append(a.spent, spentBuffer{spent, a.read})
	}
	if len(a.spent) > 0 && a.spent[0].frames <= a.retired.Load() {
		spare = a.spent[0].buffer
		a.spent = slices.Delete(a.spent, 0, 1)
	}
	return spare
}
