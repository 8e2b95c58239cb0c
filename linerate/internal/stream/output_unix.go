//go:build unix

package stream

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/throttle/throttle/shaper/driver/unread"
)

// finishTime is how long a reader gets, after an interruption, to take the rest of a line.
const finishTime = 300 * time.Millisecond

// leaveTime is how long a reader may take to die of the signal that stopped us.
const leaveTime = 300 * time.Millisecond

// An outputFile writes without ever blocking in write(2), so that it can be
// interrupted, and then knows to the byte what it has written.
type outputFile struct {
	*descriptor
	ctx  context.Context
	wake *wakeup
	// mayBlock is set for a pipe or a terminal that could not be reopened.
	mayBlock bool

	mu      sync.Mutex // makes each write one step with its count
	wrote   int64      // since backlog was last told
	backlog unread.Backlog

	finishing bool
	finishBy  time.Time
	watching  sync.WaitGroup
}

func newOutputFile(ctx context.Context, d *descriptor, fail func(error)) (*outputFile, error) {
	wake, err := newWakeup(ctx)
	if err != nil {
		d.close()
		return nil, err
	}
	f := &outputFile{descriptor: d, ctx: ctx, wake: wake}
	f.mayBlock = (d.isPipe() || term.IsTerminal(d.fd)) && !d.reopenNonblocking()
	if d.isPipe() {
		f.backlog.IsFull = func() bool { return !f.hasRoom() }
	}
	if d.isPipe() || d.isSocket() {
		f.watching.Go(func() { f.watch(fail) })
	}
	return f, nil
}

// watch fails the output as soon as its reader has gone, without a write. A
// FIFO that was opened for reading too has a reader, and reports nothing.
func (f *outputFile) watch(fail func(error)) {
	// POLLHUP is implied on Linux, but macOS reports only what it is asked for.
	events, _ := f.poll(unix.POLLHUP, f.wake, Forever)
	if events&(unix.POLLERR|unix.POLLHUP) == 0 {
		return
	}
	err := f.socketError()
	if err == nil && (f.isPipe() || events&unix.POLLHUP != 0) {
		err = f.pathError("write", unix.EPIPE)
	}
	if err != nil { // otherwise a write has taken the socket's error, and reports it
		fail(err)
	}
}

// readerLeaves reports whether the reader has gone with bytes unread, or soon does.
func (d *descriptor) readerLeaves() bool {
	const step = 5 * time.Millisecond // no event tells of a read
	for began := time.Now(); d.unread() > 0 && time.Since(began) < leaveTime; {
		if events, _ := d.poll(unix.POLLHUP, nil, step); events != 0 {
			return true
		}
	}
	return false
}

// socketError takes the error that a socket has for an earlier write, such as
// a refused datagram. A peer that has merely left is none.
func (f *outputFile) socketError() error {
	code, _ := unix.GetsockoptInt(f.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if errno := unix.Errno(code); code > 0 && errno != unix.EPIPE && errno != unix.ECONNRESET {
		return f.pathError("write", errno)
	}
	return nil
}

func (f *outputFile) Close() error {
	f.wake.fire()
	f.watching.Wait()
	f.wake.close()
	defer f.close()
	return f.socketError()
}

// Write writes all of data, or returns an error.
func (f *outputFile) Write(data []byte) (int, error) {
	n, err := f.transfer(len(data), func(done int) (int, error) { return f.writeSome(data[done:]) })
	return n, f.pathError("write", err)
}

// transfer repeats a system call that moves what there is room for, until it has moved size bytes.
func (f *outputFile) transfer(size int, move func(done int) (int, error)) (done int, err error) {
	for err = f.checkOpen(); done < size && err == nil; {
		var n int
		f.mu.Lock()
		if n, err = move(done); err == nil {
			done += n
			f.wrote += int64(n)
		}
		f.mu.Unlock()
		if mustRetry(err) {
			err = f.awaitRoom()
		}
	}
	return done, err
}

// writeSome writes what there is room for, or returns EAGAIN. Only a terminal
// that could not be reopened can block, if it stalls in the middle of a write.
func (f *outputFile) writeSome(data []byte) (int, error) {
	switch {
	case f.isSocket():
		return unix.SendmsgN(f.fd, data, nil, nil, unix.MSG_DONTWAIT)
	case !f.mayBlock:
	case !f.hasRoom():
		return 0, unix.EAGAIN
	case f.isPipe() && f.unread() == 0:
		data = data[:min(len(data), emptyRoom)]
	default:
		data = data[:min(len(data), writableRoom)]
	}
	return unix.Write(f.fd, data)
}

// hasRoom is also true if a write would fail.
func (f *outputFile) hasRoom() bool {
	events, err := f.poll(unix.POLLOUT, nil, 0)
	return events != 0 || err != nil
}

func (f *outputFile) progress() (read, taken int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.backlog.Observe(f.wrote, int64(f.unread()))
	f.wrote = 0
	return f.backlog.Read(), f.backlog.Taken()
}

func (f *outputFile) calm() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.backlog.Calm()
}

func (f *outputFile) awaitRoom() error {
	wake, timeout := f.wake, Forever
	if f.finishing {
		if wake, timeout = nil, time.Until(f.finishBy); timeout <= 0 {
			return errInterrupted
		}
	}
	events, err := f.poll(unix.POLLOUT, wake, timeout)
	if err == nil && (events == 0 || !f.finishing && f.ctx.Err() != nil) {
		return errInterrupted
	}
	return err
}

// setFinishing lets writes outlast the interruption, by finishTime for all of them together.
func (f *outputFile) setFinishing(on bool) {
	if f.finishing = on; f.finishBy.IsZero() {
		f.finishBy = time.Now().Add(finishTime)
	}
}
