package linerate

import (
	"context"
	"io"
	"time"
)

const (
	// A slow stream is read in small pieces, so that little is lost if it is killed.
	slowReadSize = 64 << 10
	// readSize stays in the processor's cache between being counted and sent.
	readSize = 256 << 10
)

// input is a window on the stream, addressed by offsets from the stream's start.
//
// A fast stream of runs is only peeked at. Its bytes stay in the kernel, from
// taken on, until send moves them to the output or take reads them after all.
type input struct {
	source source
	out    *output
	buf    []byte
	base   int64 // the offset of buf[0]

	start     int64 // the framer is done with what comes before
	taken     int64
	end       int64
	lastStart int64 // start, at the last fill

	mayPeek   bool // the framer calls send and take
	blind     bool // and never looks at what it sends
	lane      *lane
	scout     *scout
	delimiter byte
	ends      []int32 // of the lines in what the last fill added, if a scout found them
	fast      bool
	bulk      int // how many small pieces may yet be spliced; a large one renews it

	trialFrom  int64
	trialBegan time.Time
}

func (in *input) open(ctx context.Context, r io.Reader) (err error) {
	in.source, err = newSource(ctx, r)
	in.fast, in.trialFrom, in.trialBegan = false, in.end, time.Now()
	return err
}

func (in *input) close() {
	in.take()
	in.lane.close()
	in.scout.recall()
	in.source.close()
	in.lane, in.scout = nil, nil
}

func (in *input) bytes(from, to int64) []byte { return in.buf[from-in.base : to-in.base] }

// fill extends the window, or returns errSilence after patience.
func (in *input) fill(ctx context.Context, patience time.Duration) error {
	if in.start > in.lastStart {
		in.end = in.taken // the rest will be peeked at again
	}
	in.lastStart, in.ends = in.start, in.ends[:0]
	in.takeRest()
	in.judgeSpeed()
	if in.scout != nil {
		if in.end-in.start <= headroom {
			defer in.scout.send()
		}
		if in.takeScouted() {
			return nil
		}
	}
	space := in.makeSpace()
	if in.splicing() {
		if err := in.source.wait(ctx, patience); err != nil {
			return err
		}
		if n := in.lane.peek(space, in.blind); n > 0 {
			in.end += int64(n)
			return nil
		}
	}
	return in.read(ctx, space, patience)
}

func (in *input) read(ctx context.Context, space []byte, patience time.Duration) error {
	n, err := in.source.read(ctx, space, patience)
	in.end += int64(n)
	in.taken = in.end
	return err
}

func (in *input) endsInside(delimiter byte) bool {
	return in.start < in.end && in.buf[in.end-1-in.base] != delimiter
}

func (in *input) readByte(ctx context.Context, patience time.Duration) error {
	in.take()
	in.scout.recall()
	return in.read(ctx, in.makeSpace()[:1], patience)
}

// makeSpace returns room for one read. It moves the window down only when that
// frees a fair part of what it moves, so a long line is not copied over and over.
func (in *input) makeSpace() []byte {
	size := int64(slowReadSize)
	switch {
	case in.blind && in.splicing():
		size = widePipe
	case in.fast:
		size = readSize
	}
	kept := in.bytes(in.start, in.end)
	need, have := int64(len(kept))+size, int64(len(in.buf))
	full := in.end-in.base+size > have
	if full && need > have/4*3 {
		in.buf = make([]byte, 2*need)
	}
	if full || in.start-in.base >= int64(len(kept)) {
		copy(in.buf, kept)
		in.base = in.start
	}
	return in.bytes(in.end, in.end+size)
}
