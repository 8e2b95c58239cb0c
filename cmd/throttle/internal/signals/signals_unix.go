//go:build unix

package signals

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// notifyStats relays the signal that asks for totals.
func notifyStats(c chan<- os.Signal) { signal.Notify(c, syscall.SIGUSR1) }

// IsBrokenPipe reports whether a write failed because its reader has gone.
func IsBrokenPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }

// OnSuspend calls around for each Ctrl-Z. The function that around is given
// stops this process, and returns when it is continued.
func OnSuspend(around func(suspend func())) {
	if isInit() {
		return
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGTSTP)
	go func() {
		for range asked {
			around(suspend)
		}
	}()
}

func suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-continued
	}
}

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
