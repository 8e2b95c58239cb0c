package socket

import "golang.org/x/sys/unix"

// Reserve grows the process's descriptor table to hold n, or as many as it may.
// Left to itself, Linux doubles the table as sockets are opened, and a process
// with threads then waits ten milliseconds or more for RCU, in mid-traffic.
func Reserve(n int) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	low, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return
	}
	defer unix.Close(low)
	if high, err := unix.FcntlInt(uintptr(low), unix.F_DUPFD_CLOEXEC, int(min(uint64(n), limit.Cur-1))); err == nil {
		unix.Close(high)
	}
}
