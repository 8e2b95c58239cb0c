package main

import (
	"errors"

	"golang.org/x/sys/unix"
)

// awaitClosedStdout reports true once stdout is a pipe whose reader has gone. It
// may never return.
func awaitClosedStdout() bool {
	for {
		stdout := []unix.PollFd{{Fd: int32(unix.Stdout)}} // errors are reported without being asked for
		if _, err := unix.Poll(stdout, -1); !errors.Is(err, unix.EINTR) {
			return stdout[0].Revents&unix.POLLERR != 0
		}
	}
}
