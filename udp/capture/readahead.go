package capture

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

// Entries and the file's bytes are in blocks, which are reused once the walk has left
// them behind. A copy of each frame took half as much processor time again.
type (
	entryBlock [1024]entry
	byteBlock  [bufferSize]byte
)

var (
	spareEntries = sync.Pool{New: func() any { return new(entryBlock) }}
	spareBytes   = sync.Pool{New: func() any { return new(byteBlock) }}
)

// blocks says where an entry and its data are. Either may be nil.
type blocks struct {
	entries *entryBlock
	bytes   *byteBlock
}

// moveTo reuses those of b that the next entry is not in.
func (b *blocks) moveTo(next blocks) {
	if b.entries != next.entries && b.entries != nil {
		spareEntries.Put(b.entries)
	}
	if b.bytes != next.bytes && b.bytes != nil {
		spareBytes.Put(b.bytes)
	}
	*b = next
}

// A batch is a list of entries.
type batch struct {
	first *entry
	err   error // why no more will come, or nil
}

// A readAhead reads and decodes frames on a goroutine of its own, so that a walk
// can flush its output, or give up, while a read is blocked. The second core keeps
// a copy at twice the speed of editcap.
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
	var block *entryBlock
	for n := 0; ; n = (n + 1) % len(block) {
		if n == 0 {
			block = spareEntries.Get().(*entryBlock)
		}
		e := &block[n]
		*e = entry{offset: r.in.offset}
		if err := r.read(&e.frame); err != nil {
			return err
		}
		e.blocks = blocks{block, r.in.block}
		e.content = d.frame(&e.frame, &p)
		if e.content == contentDatagram && !d.datagram(&p, &e.datagram) {
			e.content = contentUnopened
		}
		if e.content == contentFragment { // these refer to each other, so they are left to the collector
			e = new(*e)
			e.frame.data, e.frame.options = bytes.Clone(e.frame.data), bytes.Clone(e.frame.options)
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
