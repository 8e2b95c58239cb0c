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

	// A stream is fast once it has moved trialSize within trialTime.
	trialSize = 1 << 20
	trialTime = 50 * time.Millisecond

	// minSplice is the least that is worth moving in the kernel. Each splice
	// also takes a whole slot of the pipe, however little it moves.
	minSplice = 16 << 10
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

	mayPeek bool // the framer calls send and take
	blind   bool // and never looks at what it sends
	lane    *lane
	scout   *scout
	fast    bool
	bulk    int // how many small pieces may yet be spliced; a large one renews it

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
	in.lastStart = in.start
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

func (in *input) splicing() bool { return in.lane != nil && in.bulk > 0 }

func (in *input) endsInside(delimiter byte) bool {
	return in.start < in.end && in.buf[in.end-1-in.base] != delimiter
}

func (in *input) readByte(ctx context.Context, patience time.Duration) error {
	in.take()
	in.scout.recall()
	return in.read(ctx, in.makeSpace()[:1], patience)
}

// judgeSpeed widens the pipes of a fast stream. A slow one keeps them narrow,
// because there they would only hide more unsent data.
func (in *input) judgeSpeed() {
	if in.fast || in.end-in.trialFrom < trialSize {
		return
	}
	if in.fast = time.Since(in.trialBegan) < trialTime; !in.fast {
		in.trialFrom, in.trialBegan = in.end, time.Now()
		return
	}
	widen(in.source.descriptor(), widePipe)
	widen(in.out.descriptor, widePipe)
	if in.mayPeek {
		in.lane = newLane(in.source.descriptor(), in.out.descriptor)
	} else if d := in.source.descriptor(); d.isRegular() {
		in.scout = &scout{file: d.file}
	}
}

// makeSpace returns room for one read. It moves the window down only when that
// frees as much as it moves, so a long line is not copied over and over.
func (in *input) makeSpace() []byte {
	size := int64(slowReadSize)
	switch {
	case in.blind && in.splicing():
		size = widePipe
	case in.fast:
		size = readSize
	}
	kept := in.bytes(in.start, in.end)
	switch need := int64(len(kept)) + size; {
	case in.start-in.base >= int64(len(kept)) && need <= int64(len(in.buf)):
		copy(in.buf, kept)
		in.base = in.start
	case in.end-in.base+size > int64(len(in.buf)):
		grown := make([]byte, 2*need)
		copy(grown, kept)
		in.buf, in.base = grown, in.start
	}
	return in.bytes(in.end, in.end+size)
}

// send forwards data, which is the next part of the window.
func (in *input) send(data []byte) {
	if in.bulk--; len(data) >= minSplice {
		in.bulk = 3
	}
	from := in.base + int64(cap(in.buf)-cap(data))
	to := from + int64(len(data))
	if to > in.taken && in.splicing() {
		in.out.write(in.bytes(from, in.taken))
		in.out.flush()
		in.taken += in.lane.move(to - in.taken)
		from = in.taken
	}
	if to > in.taken {
		in.takeRest()
	}
	in.out.write(in.bytes(from, min(to, in.end)))
}

// take is for bytes that are not to be sent. Peeking at those is wasted work.
func (in *input) take() {
	in.bulk = 0
	in.takeRest()
}

func (in *input) takeRest() {
	if in.taken < in.end {
		if err := in.lane.read(in.bytes(in.taken, in.end)); err != nil {
			in.out.abort(err)
		}
		in.taken = in.end
	}
}
