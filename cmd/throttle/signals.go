package main

import (
	"context"
	"os"
	"os/signal"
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

// stopGrace is how long a run gets to wind down after a signal. Only an output
// or an input that is stuck takes that long.
const stopGrace = time.Second

// catchSignals returns the signals that end a run.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A closed stderr must not end a run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// untilSignalled calls run with a context that SIGINT, SIGTERM or SIGHUP ends,
// with a killedBy as its cause. It returns that cause without waiting for run
// if run is stuck.
func untilSignalled(signals <-chan os.Signal, run func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	select {
	case err := <-done:
		return err
	case s := <-signals:
		number, _ := s.(syscall.Signal)
		cancel(killedBy{number})
	}
	select {
	case err := <-done:
		return err
	case <-time.After(stopGrace):
	}
	return context.Cause(ctx)
}
