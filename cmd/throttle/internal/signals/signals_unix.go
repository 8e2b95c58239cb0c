//go:build unix

package signals

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// notifyStats relays the signal that asks for totals.
func notifyStats(c chan<- os.Signal) { signal.Notify(c, syscall.SIGUSR1) }

func raise(s syscall.Signal) {
	if s == syscall.SIGPIPE {
		// Go dies of SIGPIPE only in a write to a broken stdout, so give it one.
		if r, w, err := os.Pipe(); err == nil && r.Close() == nil && unix.Dup2(int(w.Fd()), unix.Stdout) == nil {
			_, _ = os.Stdout.WriteString("\n")
		}
		return
	}
	if syscall.Kill(os.Getpid(), s) == nil {
		time.Sleep(100 * time.Millisecond) // another thread may be the one to get it
	}
}
