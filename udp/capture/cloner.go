package capture

import (
	"unsafe"

	"github.com/throttle/throttle/shaper/driver/bytepool"
)

const (
	// maxSpare is how many released entries are kept: two batches' worth. After a
	// long queue has emptied, the rest are left to the collector.
	maxSpare = 2 * batchFrames
	// Frames up to maxSpareSize, as all of Ethernet's are, have copies whose sizes are multiples of sizeStep.
	maxSpareSize = 2048
	sizeStep     = 16
)

// A cloner copies datagrams out of the input's buffers, to wait in a queue or
// on a link. It keeps released entries, with their buffers, in lists of its own:
// the atomic operations of a shared pool cost a cache miss for each frame.
type cloner struct {
	spare  [maxSpareSize/sizeStep + 1][]*entry // by the size of their buffers
	spares int
}

// sparesFor returns the entries whose buffers suit a frame, or nil if it is too large.
func (c *cloner) sparesFor(data []byte) *[]*entry {
	if len(data) > maxSpareSize {
		return nil
	}
	return &c.spare[bytepool.Size(len(data))/sizeStep]
}

// copyFrame returns an entry to fill in, and a copy of data.
func (c *cloner) copyFrame(data []byte) (*entry, []byte) {
	spare := c.sparesFor(data)
	if spare == nil || len(*spare) == 0 {
		return new(entry), bytepool.Copy(data)
	}
	last := len(*spare) - 1
	e := (*spare)[last]
	(*spare)[last] = nil
	*spare = (*spare)[:last]
	c.spares--
	return e, append(e.frame.Data[:0], data...)
}

// clone copies a datagram with all its frames.
func (c *cloner) clone(e *entry) *entry {
	kept, data := c.copyFrame(e.frame.Data)
	*kept = *e
	kept.frame.Data = data
	kept.frame.options = bytepool.Copy(e.frame.options)
	if start, ok := e.payloadOffset(); ok {
		kept.datagram.Payload = kept.frame.Data[start : start+len(e.datagram.Payload)]
	}
	if e.assembly != nil {
		kept.assembly = &assembly{}
		for _, member := range e.assembly.members {
			kept.assembly.members = append(kept.assembly.members, &entry{frame: member.frame.clone()})
		}
	}
	return kept
}

func (c *cloner) release(e *entry) {
	bytepool.Release(e.frame.options)
	if spare := c.sparesFor(e.frame.Data); spare != nil && c.spares < maxSpare && e.assembly == nil {
		*spare = append(*spare, e)
		c.spares++
	} else {
		bytepool.Release(e.frame.Data)
	}
}

// payloadOffset finds the payload in the frame. One that was joined from
// fragments or decoded from Wi-Fi is not there: it has memory of its own.
func (e *entry) payloadOffset() (start int, ok bool) {
	data, payload := e.frame.Data, e.datagram.Payload
	if len(payload) == 0 {
		return 0, true
	}
	start = cap(data) - cap(payload)
	return start, start >= 0 && start < len(data) && &data[start] == &payload[0]
}

const entrySize = int64(unsafe.Sizeof(entry{}))

// size is the memory that a clone holds.
func (e *entry) size() int64 {
	size := entrySize + bytepool.Size(len(e.frame.Data)) + bytepool.Size(len(e.frame.options))
	if _, inFrame := e.payloadOffset(); !inFrame {
		size += int64(cap(e.datagram.Payload))
	}
	if e.assembly != nil {
		for _, member := range e.assembly.members {
			size += entrySize + int64(len(member.frame.Data)+len(member.frame.options))
		}
	}
	return size
}
