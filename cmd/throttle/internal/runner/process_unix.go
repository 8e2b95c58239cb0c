//go:build unix

package runner

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownSession keeps a Ctrl-C from reaching the command, so that it can finish.
// A process group would do that too, but a command that then read the terminal
// would be stopped for ever, where this one gets an error.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func signalGroup(p *os.Process, s syscall.Signal) {
	_ = syscall.Kill(-p.Pid, s) // it may just have ended
}

// OnReaderGone calls f, from another goroutine, if out is a pipe or a socket and its reader leaves.
func OnReaderGone(out *os.File, f func()) {
	if info, err := out.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return
	}
	go func() {
		// Errors and hang-ups are reported without being asked for.
		fds := []unix.PollFd{{Fd: int32(out.Fd())}}
		_, err := unix.Poll(fds, -1)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(fds, -1)
		}
		if fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			f()
		}
	}()
}
