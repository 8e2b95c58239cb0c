package capture

import (
	"errors"
	"io"
	"sync"
	"unsafe"

	"github.com/throttle/throttle/shaper/driver/bytepool"
)

// An entry is a copy of a frame, with what is known of it.
type entry struct {
	frame    frame
	datagram Datagram  // if content is contentDatagram
	assembly *assembly // if the frame is a fragment
	next     *entry    // in the file, until this one retires
	offset   int64     // in the file
	content  content

	turn    uint64 // its place in time order, from 1; 0 until it has arrived
	isReply bool   // if the walk marks replies
	jumped  bool   // the file's times have jumped back before it
	retired bool   // the walk is done with it

	passed  bool // a Filter forwarded it on arrival
	waiting bool // a Filter holds it in a queue, on a link or for its place in the output
}

const entrySize = int64(unsafe.Sizeof(entry{}))

var spareEntries = sync.Pool{New: func() any { return new(entry) }}

// release lets e be used again once nobody holds it. Fragments refer to each
// other, so they are left to the collector.
func (e *entry) release() {
	if e.retired && !e.waiting && e.assembly == nil {
		spareEntries.Put(e)
	}
}

// memory is what e takes, with the other fragments of its datagram.
func (e *entry) memory() int64 {
	size := entrySize + bytepool.Size(len(e.frame.data)) + bytepool.Size(len(e.frame.options))
	if link := e.frame.iface.link; e.assembly != nil || link == linkWiFi || link == linkRadiotap {
		size += int64(len(e.frame.data)) // the payload is in a copy
	}
	for _, earlier := range e.earlierFragments() {
		size += entrySize + int64(2*len(earlier.frame.data)+len(earlier.frame.options))
	}
	return size
}

// A batch is a list of entries.
type batch struct {
	first *entry
	err   error // why no more will come, or nil
}

// A readAhead reads and decodes frames on a goroutine of its own, so that a walk
// can flush its output, or give up, while a read is blocked.
type readAhead struct {
	source  io.Reader
	batches chan<- batch
	stop    <-chan struct{}
	first   *entry
	end     **entry // where the next entry joins the list
}

// readBatches takes over r until the last batch, or until stop is closed. A read
// that is blocked at that moment is left to finish alone.
func readBatches(r *Reader, stop <-chan struct{}) <-chan batch {
	batches := make(chan batch, 4)
	a := &readAhead{source: r.in.source, batches: batches, stop: stop}
	r.in.source, a.end = a, &a.first
	go func() { _ = a.send(a.readAll(r)) }()
	return batches
}

func (a *readAhead) readAll(r *Reader) error {
	var d decoder
	var p packet
	for {
		e := spareEntries.Get().(*entry)
		bytepool.Release(e.frame.data)
		bytepool.Release(e.frame.options)
		*e = entry{offset: r.in.offset}
		if err := r.read(&e.frame); err != nil {
			return err
		}
		e.frame.data, e.frame.options = bytepool.Copy(e.frame.data), bytepool.Copy(e.frame.options)
		e.content = d.frame(&e.frame, &p)
		if e.content == contentDatagram && !d.datagram(&p, &e.datagram) {
			e.content = contentUnopened
		}
		*a.end, a.end = e, &e.next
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
	select {
	case a.batches <- batch{a.first, end}:
		a.first, a.end = nil, &a.first
		return nil
	case <-a.stop:
		return errors.New("the walk has ended")
	}
}
