package capture

import (
	"sync"
	"unsafe"

	"github.com/throttle/throttle/shaper/driver/bytepool"
	"github.com/throttle/throttle/udp/internal/link"
)

// An entry is a frame, with what is known of it. Unless it is a copy or a fragment,
// it and its data are reused after it retires.
type entry struct {
	frame    frame
	datagram Datagram  // if content is contentDatagram
	assembly *assembly // if the frame is a fragment
	next     *entry    // in the file
	blocks   blocks
	offset   int64     // in the file
	turn     uint64    // its place in time order, from 1; 0 until it has arrived
	flow     link.Flow // if the walk marks replies
	content  content
	isReply  bool // likewise
	jumped   bool // the file's times have jumped back before it
	passed   bool // a Filter forwarded it on arrival
	kept     bool // it outlives its retirement
}

const entrySize = int64(unsafe.Sizeof(entry{}))

var spareCopies = sync.Pool{New: func() any { return new(entry) }}

// keep returns an entry that can wait in a queue or on a link, until release.
func (e *entry) keep() *entry {
	if e.kept || e.assembly != nil {
		e.kept = true
		return e
	}
	c := spareCopies.Get().(*entry)
	*c = *e
	c.next, c.blocks, c.kept = nil, blocks{}, true
	c.frame.data, c.frame.options = bytepool.Copy(e.frame.data), bytepool.Copy(e.frame.options)
	if !e.hasOwnPayload() {
		start := cap(e.frame.data) - cap(e.datagram.Payload) // no decoder clips what it returns short of the frame's end
		c.datagram.Payload = c.frame.data[start:][:len(e.datagram.Payload)]
	}
	return c
}

func (e *entry) release() {
	if e.kept && e.assembly == nil {
		bytepool.Release(e.frame.data)
		bytepool.Release(e.frame.options)
		spareCopies.Put(e)
	}
}

// hasOwnPayload reports whether the payload is no part of the frame's data.
func (e *entry) hasOwnPayload() bool {
	kind := e.frame.iface.link
	return len(e.datagram.Payload) == 0 || e.assembly != nil || kind == linkWiFi || kind == linkRadiotap
}

// memory is what e takes, with the other fragments of its datagram.
func (e *entry) memory() int64 {
	size := entrySize + bytepool.Size(len(e.frame.data)) + bytepool.Size(len(e.frame.options))
	if e.hasOwnPayload() {
		size += int64(len(e.frame.data))
	}
	for _, earlier := range e.earlierFragments() {
		size += entrySize + int64(2*len(earlier.frame.data)+len(earlier.frame.options))
	}
	return size
}
