package stream

import (
	"context"
	"time"
)

// Splicing saves a fast stream the copy that a write makes: half of its time from
// a file, and a fifth from a pipe. The window holds every byte all the
// same, so a caller need not know.

// MinSplice is the least that is worth moving in the kernel. Each splice
// also takes a whole slot of the pipe, however little it moves.
const MinSplice = 16 << 10

// Splices reports whether the stream is fast enough for Send to splice it, and can be.
func (in *Input) Splices() bool { return in.MaySplice && in.splicer != nil }

// Send is [Output.Write] for data that was read at offset.
func (in *Input) Send(data []byte, offset int64) (written int) {
	if !in.MaySplice {
		return in.out.Write(data)
	}
	in.sends = true
	in.skipSpliced(offset)
	earlier := data[:min(int64(len(data)), in.spliced-offset)] // from a read before the last
	if written = in.out.Write(earlier); written < len(earlier) || written == len(data) || in.out.err != nil {
		return written
	}
	in.out.writing.Lock()
	moved := in.splicer.send(len(data) - written)
	in.out.written += int64(moved)
	in.out.writing.Unlock()
	in.spliced += int64(moved)
	written += moved
	return written + in.out.Write(data[written:])
}

// fillAndSplice is a read that also leaves the bytes with the splicer.
func (in *Input) fillAndSplice(ctx context.Context, timeout time.Duration) error {
	size := int64(ReadSize)
	if in.file.isRegular() {
		size = widePipe // fewer, larger splices wake the reader less often
	}
	space := in.makeSpace(size)
	if err := in.source.wait(ctx, timeout); err != nil {
		return err
	}
	in.sends = false
	if n := in.splicer.take(space); n > 0 {
		in.End += int64(n)
		return nil
	}
	return in.read(ctx, space, timeout)
}

// skipSpliced has the splicer let go of the bytes before an offset.
func (in *Input) skipSpliced(offset int64) {
	if in.spliced < offset {
		in.splicer.skip(in.Bytes(in.spliced, offset))
		in.spliced = offset
	}
}

func (in *Input) stopSplicing() {
	if in.splicer != nil {
		in.splicer.close()
		in.splicer, in.spliced = nil, in.End
	}
}
