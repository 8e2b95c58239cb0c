package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"

	"github.com/throttle/throttle/shaper"
)

// A job is a pipe, a relay or a capture, as reports and operators see it.
type job struct {
	noun   string // "line", "record", "byte" or "datagram"
	shaper shaper.Control
	// more adds what only this kind of job has to its totals. It may be nil.
	more func(*totals)
	// drops is told of each drop, by the job.
	drops *dropNotices
	// start, if there is one, comes before anything else is printed.
	start func() error
	// run does the work until it is done or its context ends.
	run func(context.Context) error
	// finishing is set once nothing can keep run from ending with its context.
	// It then gets the time that it needs to empty its queues.
	finishing atomic.Bool

	metricsAddr string // if the system chose its port
}

func (j *job) totals() totals {
	t := totals{account: accountOf(j.shaper.Stats())}
	if j.more != nil {
		j.more(&t)
	}
	return t
}

// supervise runs j, and makes the reports that the flags and signals ask for.
// The totals come last, after any error.
func (o *options) supervise(j *job) error {
	j.drops.start(j)
	stopAnswering := o.answerStatsSignal(j)

	err := o.operate(j)

	stopAnswering()
	err = explain(err)
	switch killed, wasKilled := errors.AsType[killedBy](err); {
	case killed.isClosedOutput():
		j.drops.silence()
	case err != nil && !wasKilled:
		j.drops.finish("") // it may be --dropped that failed
	default:
		j.drops.finish(o.dropped)
	}
	if o.stats != "" {
		printLine(j.totals().format(o.stats, j.noun))
	}
	return err
}

func (o *options) answerStatsSignal(j *job) (stop func()) {
	asked, done := make(chan os.Signal, 1), make(chan struct{})
	notifyStats(asked)
	go func() {
		defer close(done)
		for range asked {
			printLine(j.totals().format(o.stats, j.noun))
		}
	}()
	return func() {
		notifyStats(make(chan os.Signal, 1)) // a late signal must not kill us
		signal.Stop(asked)
		close(asked)
		<-done
	}
}
