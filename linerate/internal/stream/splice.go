package stream

const (
	// MinSplice is the least that is worth moving in the kernel. Each splice
	// also takes a whole slot of the pipe, however little it moves.
	MinSplice = 16 << 10
	// smallSplices is how many small pieces may follow a large one before
	// splicing ends. The end of a line often comes between two large ones.
	smallSplices = 3
)

// Splicing reports whether the stream is moving to the output within the kernel.
func (in *Input) Splicing() bool { return in.splicer != nil && in.smallsLeft > 0 }

// Splices reports whether the next part of the window to be forwarded should
// go through [Input.Send]. If not, it is ready for [Input.Bytes].
func (in *Input) Splices(from, to int64) bool {
	in.smallsLeft--
	if to-from >= MinSplice {
		in.smallsLeft = smallSplices
	}
	if to <= in.inKernel {
		return false
	}
	if in.Splicing() && from <= in.inKernel {
		return true
	}
	in.load()
	return false
}

// Send is [Output.Write] for a part that Splices has approved. What it does
// not write is ready for [Input.Bytes].
func (in *Input) Send(from, to int64) (written int) {
	copied := in.Bytes(from, in.inKernel)
	if written = in.out.Write(copied); written == len(copied) && in.out.err == nil {
		moved := in.splicer.send(int(to - in.inKernel))
		in.inKernel += int64(moved)
		in.out.written += int64(moved)
		if written += moved; in.inKernel < to {
			in.load()
			written += in.out.Write(in.Bytes(from+int64(written), to))
		}
	}
	if from+int64(written) < to {
		in.load()
	}
	return written
}

// Load makes the whole window ready for [Input.Bytes]. It ends splicing until
// a large piece is forwarded, since a stream that is dropped gains nothing by it.
func (in *Input) Load() {
	in.smallsLeft = 0
	in.load()
}

func (in *Input) load() {
	if in.inKernel < in.End {
		in.out.Abort(in.splicer.read(in.Bytes(in.inKernel, in.End)))
		in.inKernel = in.End
	}
}

func (in *Input) stopSplicing() {
	if in.splicer != nil {
		in.load()
		in.splicer.close()
		in.splicer = nil
	}
}
