// Package signals turns the signals that stop a process into an orderly end.
//
// The first signal ends a context, and the work winds down. A step that may be
// stuck on an input or an output is given a second for that. One that is known
// to be finishing, such as saving a queue, is given as long as it takes, unless
// a second signal comes.
package signals

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// KilledBy is an error after which the process should die of a signal, so that its shell sees why it ended.
type KilledBy struct{ Signal syscall.Signal }

func (k KilledBy) Error() string { return k.Signal.String() }

// IsClosedOutput reports whether the reader of our output has gone.
func (k KilledBy) IsClosedOutput() bool { return k.Signal == syscall.SIGPIPE }

// Die ends the process with the signal.
func (k KilledBy) Die() {
	// Go would exit with 2 for either, and print its stacks for SIGQUIT.
	if !isInit() && k.Signal != syscall.SIGQUIT {
		signal.Reset(k.Signal)
		raise(k.Signal)
	}
	os.Exit(128 + int(k.Signal)) // as a shell reports it
}

// isInit reports whether we are the first process of a container, which a signal cannot kill or stop.
func isInit() bool { return os.Getpid() == 1 }

// uncaught has the signals that end the first process of a container, until Catch.
var uncaught = make(chan os.Signal, 1)

// DieAsInit has the first process of a container end on a signal as any other would.
func DieAsInit() {
	if isInit() {
		notifyStop(uncaught)
		go func() { killedBy(<-uncaught).Die() }()
	}
}

// notifyStop leaves alone a signal that was inherited as ignored, as after nohup or a script's "&".
func notifyStop(c chan<- os.Signal) {
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(s) {
			signal.Notify(c, s)
		}
	}
}

func killedBy(s os.Signal) KilledBy {
	number, _ := s.(syscall.Signal)
	return KilledBy{number}
}

// grace is how long a step that may be stuck gets to wind down.
const grace = time.Second

// lastGrace is how long a step gets to act on a second signal.
const lastGrace = 300 * time.Millisecond

// repeatWindow is how soon after the first signal another is taken for the same
// request: timeout(1) signals its child, and then the whole process group.
const repeatWindow = 200 * time.Millisecond

var (
	first, noteFirst   = context.WithCancelCause(context.Background())
	second, noteSecond = context.WithCancelCause(context.Background())
)

// First ends with the first signal that is caught. Its cause is a [KilledBy].
func First() context.Context { return first }

// Second ends when the user insists, with a further signal. Its cause is a [KilledBy].
func Second() context.Context { return second }

// Catch has SIGINT, SIGTERM and SIGHUP end the context that it returns, which
// is [First], and not the process. SIGQUIT counts as two signals.
func Catch() context.Context {
	caught := make(chan os.Signal, 1)
	notifyStop(caught)
	signal.Stop(uncaught)
	// A closed stderr must not end a run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	go func() {
		killed := killedBy(<-caught)
		if killed.Signal == syscall.SIGQUIT {
			noteSecond(killed)
		}
		noteFirst(killed)
		for start := time.Now(); time.Since(start) < repeatWindow; {
			killed = killedBy(<-caught)
		}
		noteSecond(killed)
	}()
	return first
}

// UnlessStuck runs step. If step is still running a second after ctx ends, it is
// abandoned and the cause of ctx is returned. While finishing is true, step is
// abandoned only after a second signal. Finishing may be nil.
func UnlessStuck(ctx context.Context, finishing *atomic.Bool, step func() error) error {
	done := make(chan error, 1)
	go func() { done <- step() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	var insisted <-chan struct{} // only a step that can be finishing heeds it
	if finishing != nil {
		insisted = second.Done()
	}
	for wait := grace; ; {
		select {
		case err := <-done:
			return err
		case <-insisted:
			insisted = nil
			finishing = nil
			wait = lastGrace
		case <-time.After(wait):
			if finishing == nil || !finishing.Load() {
				return context.Cause(ctx)
			}
		}
	}
}

// CleanUp runs step, but after a signal waits no longer than the grace for it.
func CleanUp(step func()) {
	_ = UnlessStuck(first, nil, func() error {
		step()
		return nil
	})
}

// OnStatsRequest calls answer for each SIGUSR1, until stop.
func OnStatsRequest(answer func()) (stop func()) {
	asked := make(chan os.Signal, 1)
	done := make(chan struct{})
	notifyStats(asked)
	go func() {
		defer close(done)
		for range asked {
			answer()
		}
	}()
	return func() {
		notifyStats(make(chan os.Signal, 1)) // a late signal must not kill us
		signal.Stop(asked)
		close(asked)
		<-done
	}
}
