package capture

// copies makes entries that outlive the input's buffers, to wait in a queue, and
// uses them again.
type copies struct{ spare []*entry }

const (
	maxSpareCopies = 1024
	maxSpareSize   = 2048
)

// of copies a datagram with all its frames.
func (c *copies) of(e *entry) *entry {
	var kept *entry
	if n := len(c.spare); n > 0 {
		kept, c.spare = c.spare[n-1], c.spare[:n-1]
	} else {
		kept = new(entry)
	}
	data, options, payload := kept.frame.Data, kept.frame.options, kept.datagram.Payload
	*kept = *e
	kept.frame.Data, kept.frame.options = copyInto(data, e.frame.Data), copyInto(options, e.frame.options)
	kept.datagram.Payload = copyInto(payload, e.datagram.Payload)
	if e.assembly != nil {
		kept.assembly = &assembly{}
		for _, member := range e.assembly.members {
			kept.assembly.members = append(kept.assembly.members, &entry{frame: member.frame.clone()})
		}
	}
	return kept
}

// size is what the frames of a datagram hold. The usual headers are left out,
// so that ordinary traffic fills a queue just as it fills a relay's.
func (e *entry) size() int64 {
	const usualHeaders, entrySize = 128, 256
	size := len(e.frame.Data) + len(e.frame.options) - usualHeaders
	for _, earlier := range e.earlierFragments() {
		size += len(earlier.frame.Data) + len(earlier.frame.options) + entrySize
	}
	return int64(size)
}

// copyInto passes over a buffer so large that the queue's bound would not cover it.
func copyInto(buffer, data []byte) []byte {
	if cap(buffer) > 2*len(data)+256 {
		buffer = nil
	}
	return append(buffer[:0], data...)
}

func (c *copies) release(e *entry) {
	if len(c.spare) < maxSpareCopies && e.assembly == nil && len(e.frame.Data)+len(e.frame.options) <= maxSpareSize {
		c.spare = append(c.spare, e)
	}
}
