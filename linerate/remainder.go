package linerate

import (
	"os"
	"slices"
	"sync"

	"github.com/throttle/throttle/linerate/internal/stream"
)

// A Remainder says where a [Pipe] that ended early has left its input.
type Remainder struct {
	// Saved says that the units that it held are in [Config.Dropped].
	Saved bool
	// ReadAll says that it had read its sources to their end.
	ReadAll bool
	// Rewound says that all it has neither forwarded nor saved can still be
	// read: from Offset in source number Source, counting from 0, and from the
	// sources after that. Regular files that are still open are left there.
	Rewound bool
	Source  int
	Offset  int64
	// Repeats says that some units after that place were forwarded or dropped,
	// because they overtook one that waited, or were spliced with one that was not read.
	Repeats bool
	// CutShort says that the output ends inside a unit, because its reader had stalled.
	CutShort bool
	// TakenBack is how many units were still in the pipe when its reader ended.
	// The totals have them as forwarded, but they are saved or rewound like those held.
	TakenBack int64
}

// Abandoned is how many of the bytes written to out will never be read, because it is
// a pipe whose reader has gone. A reader gets 0.3 s to die of a signal that it shares with us.
func Abandoned(out *os.File) int { return stream.Abandoned(out) }

// unsent is the input that was dropped because the Pipe ended, and not by its limits.
type unsent struct {
	mu           sync.Mutex
	first, bytes int64 // first is an offset, if there are bytes
	takenBack    int64 // units
	repeats      bool  // the reader had read some of those
}

func (u *unsent) add(s span) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.bytes == 0 || s.offset < u.first {
		u.first = s.offset
	}
	u.bytes += int64(len(s.data))
}

// rewind gives back to the input what was read in vain. All else must have ended.
func (w *writer) rewind(readAll, saved bool) Remainder {
	u, offset := &w.unsent, w.in.Start
	r := Remainder{ReadAll: readAll, Saved: saved, CutShort: w.cutShort && u.takenBack == 0, TakenBack: u.takenBack}
	if !saved && u.bytes > 0 {
		offset = min(offset, u.first)
		r.Repeats = u.repeats || u.bytes < w.in.Start-offset
	}
	r.Source, r.Offset, r.Rewound = w.in.Rewind(offset)
	return r
}

// recentWrites keeps the writer's buffers until the reader has taken them. Ctrl-C
// ends the reader too, and what it has not read vanishes with the pipe.
type recentWrites struct {
	mu            sync.Mutex
	unread, spare []gathered
	takeBack      sync.Once
}

// exchange takes a write of size bytes that is about to be made, and returns an empty one.
func (r *recentWrites) exchange(g gathered, size int, out *stream.Output) gathered {
	r.mu.Lock()
	defer r.mu.Unlock()
	read, _ := out.Progress()
	n := 0
	for n < len(r.unread) && r.unread[n].end <= read {
		n++
	}
	r.spare = append(r.spare, r.unread[:n]...)
	g.start, g.end = out.Written(), out.Written()+int64(size)
	r.unread = append(slices.Delete(r.unread, 0, n), g)
	if len(r.spare) == 0 {
		return gathered{}
	}
	g, r.spare = r.spare[len(r.spare)-1], r.spare[:len(r.spare)-1]
	return gathered{buf: g.buf[:0], spans: g.spans[:0]}
}

// mustCopy reports whether recentWrites needs the bytes of s, and not only their
// place: to save them, or to find where a line starts. A copy would undo a splice's gain.
func (w *writer) mustCopy(s span) bool {
	return w.recent != nil && (w.dropped != nil || s.kind != byteRun && !w.in.Splices())
}

// takeBackIfStopped treats what a reader that has gone left unread as never sent.
// It comes before a stop drops anything newer, so that the saved lines are in
// order. Any goroutine may call it, and it returns once that is done.
func (w *writer) takeBackIfStopped() {
	if w.recent != nil && w.engine.isStopping() {
		w.recent.takeBack.Do(func() { w.takeBack(w.out.Leftover()) })
	}
}

// takeBack takes back the output between two positions.
func (w *writer) takeBack(from, to int64) {
	w.recent.mu.Lock()
	defer w.recent.mu.Unlock()
	delimiter := w.config.delimiter()
	for _, g := range w.recent.unread {
		position := g.start
		for _, s := range g.spans {
			read, written := int(max(0, from-position)), int(min(to-position, int64(len(s.data))))
			position += int64(len(s.data))
			if read >= written || s.offset == inserted {
				continue
			}
			if written < len(s.data) { // it is still being written, so its bytes are there
				s, _ = s.cutShort(written, delimiter)
			}
			if len(g.buf) == 0 && s.kind == lineRun && read > 0 { // with no copy, no later line can be found
				read, w.unsent.repeats = 0, true
			}
			_, s = s.cutShort(s.unitStart(read, delimiter), delimiter) // a unit that was read in part goes back whole
			if w.config.followsLimits && w.config.Unit == Bytes {      // as in Stats
				s.units = int32(len(s.data))
			}
			w.unsent.takenBack += int64(s.units)
			w.unsent.add(s)
			if w.dropped != nil {
				w.dropped.write(s)
			}
		}
	}
}
