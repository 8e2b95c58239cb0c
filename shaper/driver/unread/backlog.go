package unread

import "time"

// A Backlog works out how much of what we have written to a pipe has been read.
// The system tells only how many bytes the pipe holds, and other programs may
// write to it too.
type Backlog struct {
	// IsFull reports whether the pipe has no room. It is nil for a socket, whose
	// count includes an overhead that would be mistaken for another writer.
	IsFull func() bool

	parts        []part    // what the pipe holds, oldest first
	ours, others int64     // bytes in parts
	grew         time.Time // when another's bytes were last found
	written      int64
	waived       int64 // the position up to which nobody is to wait for the reader
}

// A part is consecutive bytes of one writer.
type part struct {
	size int64
	ours bool
}

// Observe takes how many bytes we have written since the last call, and how
// many the pipe now holds. No write of ours may come between the two.
//
// Bytes that we cannot explain are another writer's. They are put before our
// latest, so ours never seem to be read sooner than they are.
func (b *Backlog) Observe(wrote, held int64) {
	b.written += wrote
	read := b.ours + b.others + wrote - held
	if read < 0 {
		b.push(-read, false)
		b.grew = time.Now()
	}
	b.push(wrote, true)
	b.pop(read)

	// Another's writes hide as many reads from us, and its backlog is no sign
	// that we are too fast. So where most of the pipe is its, we wait only for
	// a reader that has plainly stopped.
	if b.IsFull == nil || b.ours == 0 || b.others <= 2*b.ours {
		return
	}
	if b.IsFull() { // it may be refilled at once, and then no read ever shows
		b.pop(held)
		b.push(held, false)
	} else if read > 0 {
		b.waived = b.written
	}
}

// Read is how many of our bytes are known to have been read.
func (b *Backlog) Read() int64 { return b.written - b.ours }

// Taken is how many of our bytes need not be waited for, as [Config.Taken] asks.
func (b *Backlog) Taken() int64 { return max(b.Read(), b.waived) }

// Calm is how long no other program has been seen to write.
func (b *Backlog) Calm() time.Duration { return time.Since(b.grew) }

func (b *Backlog) push(size int64, ours bool) {
	if size <= 0 {
		return
	}
	b.count(size, ours)
	if last := len(b.parts) - 1; last >= 0 && b.parts[last].ours == ours {
		b.parts[last].size += size
	} else {
		b.parts = append(b.parts, part{size, ours})
	}
}

func (b *Backlog) pop(size int64) {
	whole := 0
	for size > 0 {
		p := &b.parts[whole]
		n := min(size, p.size)
		b.count(-n, p.ours)
		size -= n
		if p.size -= n; p.size == 0 {
			whole++
		}
	}
	b.parts = b.parts[:copy(b.parts, b.parts[whole:])]
}

func (b *Backlog) count(size int64, ours bool) {
	if ours {
		b.ours += size
	} else {
		b.others += size
	}
}
