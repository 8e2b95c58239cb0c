package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// killedBy is the end of a run that is to die of a signal, as the shell expects.
type killedBy struct{ signal syscall.Signal }

func (k killedBy) Error() string { return k.signal.String() }

func (k killedBy) isClosedOutput() bool { return k.signal == syscall.SIGPIPE }

func (k killedBy) die() {
	signal.Reset(k.signal)
	raise(k.signal)
	os.Exit(128 + int(k.signal)) // the signal is ignored, or this system has none
}

// stopGrace is how long a step gets to wind down after a signal, unless it is
// known not to be stuck on an output or an input.
const stopGrace = time.Second

// signalled ends with the first signal that is caught, with a killedBy as its cause.
var signalled, noteSignal = context.WithCancelCause(context.Background())

// insisted is set by a further signal, once the first has had its grace.
var insisted atomic.Bool

// catchSignals has SIGINT, SIGTERM and SIGHUP end signalled, and not the process.
func catchSignals() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A closed stderr must not end a run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		noteSignal(killedBy{number})
		for first := time.Now(); time.Since(first) < stopGrace; { // timeout(1) sends two at once
			<-signals
		}
		insisted.Store(true)
	}()
}

// unlessStuck runs step. If it outlasts the grace after ctx ends, it is left
// behind and the cause is returned; but while finishing, which may be nil, is
// true, that takes another signal.
func unlessStuck(ctx context.Context, finishing *atomic.Bool, step func() error) error {
	done := make(chan error, 1)
	go func() { done <- step() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	for again := true; again; {
		select {
		case err := <-done:
			return err
		case <-time.After(stopGrace):
			again = finishing != nil && finishing.Load() && !insisted.Load()
		}
	}
	return context.Cause(ctx)
}
