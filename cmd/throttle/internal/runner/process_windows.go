package runner

import (
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// A child is a process. Windows has no signals, and no simple way to reach its children.
type child struct{ process *os.Process }

func startChild(path string, args []string, files []*os.File) (*child, error) {
	p, err := os.StartProcess(path, args, &os.ProcAttr{Files: files})
	return &child{p}, err
}

func (c *child) wait() exit {
	state, _ := c.process.Wait() // without a state, the status is -1
	return exit{status: state.ExitCode()}
}

func (c *child) signal(syscall.Signal) { _ = c.process.Kill() } // it may just have ended
func (c *child) isAlive() bool         { return false }         // the first signal has killed it
func (c *child) suspend()              {}
func (c *child) resume()               {}

// OnReaderGone does nothing here: a closed output shows in a failed write.
func OnReaderGone(*os.File, func()) {}

// lock takes a byte far past the end of the file, since a lock here shuts out readers too.
func lock(file *os.File) error {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errJournalInUse
	}
	return err
}
