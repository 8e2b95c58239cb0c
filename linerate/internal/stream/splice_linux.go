//go:build !portable

package stream

import (
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func pipeSize(fd int) int {
	size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
	return size
}

// resizePipe rounds size up to a power of two pages. It fails if the pipe holds more.
func resizePipe(fd, size int) (ok bool) {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size)
	return err == nil
}

// widePermits is how many streams of one user may have wide pipes at once. A
// full pipe cannot shrink, so each that stalls keeps up to 1.5 MiB: its input,
// its output and the two pipes of its splicer. Eight take 12 of the 64 MiB.
const widePermits = 8

// takeWidePermit returns nil if all of the user's are taken. A permit is a name
// in the abstract namespace of Unix sockets: only one socket can have it, and the
// kernel frees it when the process dies. Nothing can connect, as it never listens.
func takeWidePermit() io.Closer {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	for i := range widePermits {
		name := fmt.Sprintf("@throttle/wide-pipes/%d/%d", os.Getuid(), i)
		if unix.Bind(fd, &unix.SockaddrUnix{Name: name}) == nil {
			return os.NewFile(uintptr(fd), name)
		}
	}
	_ = unix.Close(fd)
	return nil
}

// reopenNonblocking opens a pipe or a terminal anew, which gives it a
// blocking mode that no other process shares.
func (d *descriptor) reopenNonblocking() (ok bool) {
	// Opening /dev/ptmx or /dev/tty again may give another terminal.
	const aliasMajor = 5
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(d.fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || unix.Fstat(d.fd, &stat) != nil ||
		unix.Major(uint64(stat.Rdev)) == aliasMajor { //nolint:unconvert // it is narrower on MIPS
		return false
	}
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(d.fd), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	d.close()
	d.fd = fd
	return true
}

// A splicer moves bytes from a pipe or a file to a pipe within the kernel.
// It first takes them from the source in one step, as a read would, so another
// reader of the same source never gets them too.
//
// Whatever goes wrong in take or send, they only do less: the plain read or
// write that follows meets the same trouble and reports it.
type splicer struct {
	from *descriptor
	to   *outputFile

	position     int64  // from a file: of the bytes that are taken
	held, mirror [2]int // from a pipe: pipes for the bytes that are taken, and for tee(2) to copy them to
}

// newSplicer returns nil if it cannot splice between the two.
func newSplicer(from *descriptor, to *outputFile) *splicer {
	s := &splicer{from: from, to: to, held: [2]int{-1, -1}, mirror: [2]int{-1, -1}}
	if to.isPipe() && (from.isRegular() || from.isPipe() && openPipe(&s.held) && openPipe(&s.mirror)) {
		return s
	}
	s.close()
	return nil
}

func openPipe(ends *[2]int) (ok bool) {
	return unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) == nil && resizePipe(ends[1], ReadSize)
}

func (s *splicer) close() {
	for _, fd := range append(s.held[:], s.mirror[:]...) {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// take takes up to len(buf) bytes from the source, and copies them there.
func (s *splicer) take(buf []byte) int {
	if s.from.isRegular() {
		return s.takeFromFile(buf)
	}
	n, _ := unix.Splice(s.from.fd, nil, s.held[1], nil, len(buf), unix.SPLICE_F_NONBLOCK)
	if n > 0 {
		// Neither can fall short: mirror is empty, and as large as held.
		_, _ = unix.Tee(s.held[0], s.mirror[1], int(n), unix.SPLICE_F_NONBLOCK)
		_, _ = unix.Read(s.mirror[0], buf)
	}
	return int(n)
}

// takeFromFile leaves the last pipeful to be copied. Spliced pages are still
// the file's own, and would show the reader what is written to it after we exit.
func (s *splicer) takeFromFile(buf []byte) int {
	var stat unix.Stat_t
	want := int64(len(buf))
	position, err := unix.Seek(s.from.fd, 0, io.SeekCurrent)
	if err != nil || unix.Fstat(s.from.fd, &stat) != nil || stat.Size-position < want+widestPipe {
		return 0
	}
	end, err := unix.Seek(s.from.fd, want, io.SeekCurrent)
	if err != nil {
		return 0
	}
	s.position = end - want
	n, _ := unix.Pread(s.from.fd, buf, s.position)
	if n = max(n, 0); n < len(buf) {
		_, _ = unix.Seek(s.from.fd, int64(n)-want, io.SeekCurrent)
	}
	return n
}

// send moves the first n of the bytes that are taken to the output, and returns how many it moved.
func (s *splicer) send(n int) int {
	from, position := s.held[0], (*int64)(nil)
	if s.from.isRegular() {
		from, position = s.from.fd, &s.position
	}
	moved, _ := s.to.transfer(n, func(done int) (int, error) {
		spliced, err := unix.Splice(from, position, s.to.fd, nil, n-done, unix.SPLICE_F_NONBLOCK)
		if spliced == 0 && err == nil {
			err = io.ErrUnexpectedEOF // the file has shrunk
		}
		return int(spliced), err
	})
	return moved
}

// skip discards the first of the bytes that are taken. It may store them in copied, which holds them already.
func (s *splicer) skip(copied []byte) {
	if s.from.isPipe() {
		_, _ = unix.Read(s.held[0], copied) // it cannot fall short, as only we read held
	}
	s.position += int64(len(copied))
}
