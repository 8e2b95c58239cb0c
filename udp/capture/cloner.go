package capture

import (
	"unsafe"

	"github.com/throttle/throttle/shaper/bytepool"
)

// A cloner copies datagrams out of the input's buffers, to wait in a queue or
// on a link. It uses each entry again once it has been released.
type cloner struct{ spare []*entry }

// clone copies a datagram with all its frames.
func (c *cloner) clone(e *entry) (kept *entry) {
	if last := len(c.spare) - 1; last >= 0 {
		kept = c.spare[last]
		c.spare = c.spare[:last]
	} else {
		kept = new(entry)
	}
	*kept = *e
	kept.frame.Data = bytepool.Copy(e.frame.Data)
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
	const maxSpare = 1024 // after a long queue has emptied, the rest are left to the collector
	bytepool.Release(e.frame.Data)
	bytepool.Release(e.frame.options)
	if len(c.spare) < maxSpare && e.assembly == nil {
		c.spare = append(c.spare, e)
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
