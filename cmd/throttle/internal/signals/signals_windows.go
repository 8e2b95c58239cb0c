package signals

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

func notifyStats(chan<- os.Signal) {}
func raise(syscall.Signal)         {}

// IsBrokenPipe reports whether a write failed because its reader has gone.
func IsBrokenPipe(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// OnSuspend does nothing here, where there is no Ctrl-Z.
func OnSuspend(func(suspend func())) {}
