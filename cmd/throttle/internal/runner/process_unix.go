//go:build unix

package runner

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A child is a process that leads a process group.
type child struct {
	pid    int
	exited chan exit
}

// The reaper waits for every child of this process, and not only for commands.
// As the first process of a container we inherit orphans, which would stay zombies.
var reaper = struct {
	once     sync.Once
	started  chan struct{} // there is a child again
	mu       sync.Mutex    // held from a start until children has it
	children map[int]*child
}{started: make(chan struct{}, 1), children: map[int]*child{}}

func reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if errors.Is(err, syscall.ECHILD) {
			<-reaper.started
			continue
		}
		reaper.mu.Lock()
		if c := reaper.children[pid]; c != nil {
			delete(reaper.children, pid)
			c.exited <- exit{status.ExitStatus(), status.Signal()}
		}
		reaper.mu.Unlock()
	}
}

var environment = sync.OnceValue(os.Environ)

// startChild gives the process a session of its own, so that Ctrl-C does not reach it
// and it can finish. A process group would do that too, but a command that then
// read the terminal would be stopped for ever, where this one gets an error.
func startChild(path string, args []string, files []*os.File) (*child, error) {
	reaper.once.Do(func() {
		adoptOrphans()
		go reap()
	})
	attr := &syscall.ProcAttr{Env: environment(), Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, f := range files {
		attr.Files = append(attr.Files, f.Fd())
	}
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	pid, err := syscall.ForkExec(path, args, attr)
	runtime.KeepAlive(files)
	if err != nil {
		return nil, err
	}
	c := &child{pid, make(chan exit, 1)}
	reaper.children[pid] = c
	select {
	case reaper.started <- struct{}{}:
	default:
	}
	return c, nil
}

func (c *child) wait() exit { return <-c.exited }

// signal reaches the whole group, which may just have ended.
func (c *child) signal(s syscall.Signal) { _ = syscall.Kill(-c.pid, s) }

// isAlive reports whether any process of the group is left.
func (c *child) isAlive() bool { return syscall.Kill(-c.pid, 0) == nil }

// suspend sends SIGSTOP, as SIGTSTP does nothing to a group with no parent in its session.
func (c *child) suspend() { c.signal(syscall.SIGSTOP) }
func (c *child) resume()  { c.signal(syscall.SIGCONT) }

// OnReaderGone calls f, from another goroutine, if out is a pipe or a socket and its reader leaves.
func OnReaderGone(out *os.File, f func()) {
	if info, err := out.Stat(); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return
	}
	go func() {
		// POLLHUP is implied on Linux, but macOS reports only what it is asked for.
		fds := []unix.PollFd{{Fd: int32(out.Fd()), Events: unix.POLLHUP}}
		_, err := unix.Poll(fds, -1)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(fds, -1)
		}
		if fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			f()
		}
	}()
}

func lock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errJournalInUse
	}
	return err
}
