package shaper

import (
	"syscall"
	"time"
	"unsafe"
)

// timeSuspended is how long the machine has been suspended since boot: what
// CLOCK_BOOTTIME counts and CLOCK_MONOTONIC does not.
func timeSuspended() time.Duration {
	const monotonic, boottime = 1, 7
	return readClock(boottime) - readClock(monotonic)
}

func readClock(id uintptr) time.Duration {
	var t syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, id, uintptr(unsafe.Pointer(&t)), 0)
	return time.Duration(t.Nano())
}
