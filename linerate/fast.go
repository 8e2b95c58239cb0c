package linerate

import "time"

const (
	// A stream is fast once it has moved trialSize within trialTime.
	trialSize = 1 << 20
	trialTime = 50 * time.Millisecond

	// minSplice is the least that is worth moving in the kernel. Each splice
	// also takes a whole slot of the pipe, however little it moves.
	minSplice = 16 << 10
	// smallSplices is how long a large piece keeps the lane in use. The end of
	// a line often comes between two large ones.
	smallSplices = 3
)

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
		in.scout = &scout{file: d.file, delimiter: in.delimiter}
	}
}

func (in *input) splicing() bool { return in.lane != nil && in.bulk > 0 }

// send forwards data, which is the next part of the window.
func (in *input) send(data []byte) {
	if in.bulk--; len(data) >= minSplice {
		in.bulk = smallSplices
	}
	from := in.base + int64(cap(in.buf)-cap(data)) // both reach to the end of one array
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
