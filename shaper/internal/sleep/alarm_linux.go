package sleep

import (
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// An alarm makes a Go timer punctual. The runtime waits for timers in
// epoll_wait, whose timeout is in whole milliseconds; a timerfd in its poller
// ends that wait on the microsecond, and it then finds the timer due. Nobody
// reads the timerfd, and without one the timer is merely a little late.
type alarm struct {
	file *os.File
	fd   uintptr
}

// idleAlarms spares a sleep four system calls. The garbage collector closes those that stay idle.
var idleAlarms sync.Pool

// setAlarm returns an alarm that goes off after d, or nil if there is no descriptor left.
func setAlarm(d time.Duration) *alarm {
	a, _ := idleAlarms.Get().(*alarm)
	if a == nil {
		const clockMonotonic = 1
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return nil
		}
		a = &alarm{os.NewFile(fd, "timerfd"), fd}
	}
	spec := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(int64(d))}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, a.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	return a
}

func (a *alarm) release() {
	if a != nil {
		idleAlarms.Put(a)
	}
}

// OnThread sleeps for d, a millisecond or so, in the kernel. At a thousand
// sleeps a second, that costs far less than waking the runtime's threads for each.
//
// The call is raw, so that the runtime takes the goroutine for a busy one, and
// does not hand its processor to another thread each time. It can still be preempted.
func OnThread(d time.Duration) {
	left := syscall.NsecToTimespec(int64(d))
	for errno := syscall.EINTR; errno == syscall.EINTR; {
		_, _, errno = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&left)), uintptr(unsafe.Pointer(&left)), 0)
	}
}
