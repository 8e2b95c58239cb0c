//go:build unix

package stream

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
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
	mayBlock  bool
	abandoned bool // a write was left behind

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
func (f *outputFile) readerLeaves() bool {
	const step = 5 * time.Millisecond // no event tells of a read
	// Steps are counted, and not time, which also passes while the machine is paused.
	for i := time.Duration(0); f.unread() > 0 && i < leaveTime/step; i++ {
		if events, _ := f.poll(unix.POLLHUP, nil, step); events != 0 {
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
func (f *outputFile) Write(data []byte) (written int, err error) {
	for err = f.checkOpen(); written < len(data) && err == nil; {
		var n int
		switch n, err = f.writeSome(data[written:]); {
		case err == nil:
			written += n
		case mustRetry(err):
			err = f.awaitRoom()
		}
	}
	return written, f.pathError("write", err)
}

// writeSome writes what there is room for, or returns EAGAIN.
func (f *outputFile) writeSome(data []byte) (int, error) {
	if f.isSocket() {
		return unix.SendmsgN(f.fd, data, nil, nil, unix.MSG_DONTWAIT)
	}
	if f.mayBlock {
		if events, err := f.poll(unix.POLLOUT, nil, 0); events == 0 {
			return 0, cmp.Or(err, error(unix.EAGAIN))
		}
		room := writableRoom
		if len(data) > room && f.isPipe() && f.unread() == 0 {
			room = emptyRoom
		}
		if data = data[:min(len(data), room)]; !f.isPipe() {
			return f.writeAside(data)
		}
	}
	return unix.Write(f.fd, data)
}

// writeAside is for a terminal, which may block however little it is given. If
// an interruption finds it stalled, the write is left behind and counts as not
// done, so those bytes may be both shown and saved.
func (f *outputFile) writeAside(data []byte) (int, error) {
	if f.abandoned {
		return 0, errInterrupted
	}
	var n int
	done, data := make(chan error, 1), bytes.Clone(data)
	go func() {
		var err error
		n, err = unix.Write(f.fd, data)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-f.ctx.Done():
	}
	select {
	case err := <-done:
		return n, err
	case <-time.After(finishTime):
		f.abandoned = true
		return 0, errInterrupted
	}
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

func (f *outputFile) finish(data []byte) (int, error) {
	if f.finishBy.IsZero() {
		f.finishBy = time.Now().Add(finishTime)
	}
	f.finishing = true
	defer func() { f.finishing = false }()
	return f.Write(data)
}

// awaitEmpty sleeps until the pipe is empty, if it can shrink to one page: such a
// pipe is writable only then. Otherwise no event tells of a read, and it sleeps for d.
func (f *outputFile) awaitEmpty(d time.Duration) error {
	if size := pipeSize(f.fd); f.unread() <= writableRoom && resizePipe(f.fd, 1) {
		defer resizePipe(f.fd, size)
		return f.wait(unix.POLLOUT, Forever)
	}
	return f.sleep(d)
}

func (f *outputFile) sleep(d time.Duration) error { return f.wait(0, d) }

func (f *outputFile) wait(events int16, timeout time.Duration) error {
	_, err := f.poll(events, f.wake, timeout)
	if f.ctx.Err() != nil {
		return errInterrupted
	}
	return f.pathError("write", cmp.Or(err, f.checkOpen()))
}
