package main

import (
	"context"
	"slices"
	"sync"
)

// operate runs j with what the flags attach to it: the control socket, the
// metrics, the meter and the news of its store. They are all gone when it returns.
func (o *options) operate(j *job) error {
	// From here on a signal leaves no socket behind.
	catchSignals()

	var stops []func()
	defer func() {
		for _, stop := range slices.Backward(stops) {
			_ = unlessStuck(signalled, nil, func() error { stop(); return nil }) // the meter writes to stderr
		}
	}()
	for _, attach := range []func(*job) (func(), error){o.serveControl, o.serveMetrics, (*job).begin, o.showProgress} {
		stop, err := attach(j)
		if err != nil {
			return err
		}
		if stop != nil {
			stops = append(stops, stop)
		}
	}
	if j.metricsAddr != "" {
		notice("metrics at http://%s/metrics", j.metricsAddr)
	}
	return unlessStuck(signalled, &j.finishing, func() error {
		if o.storeNews == nil {
			return j.run(signalled)
		}
		return o.runShared(signalled, j)
	})
}

func (j *job) begin() (stop func(), err error) {
	if j.start != nil {
		err = unlessStuck(signalled, nil, j.start) // opening a FIFO waits for its reader
	}
	return nil, err
}

// runShared runs j until it ends, or its store turns out to be unusable.
func (o *options) runShared(ctx context.Context, j *job) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var unusable error
	var watching sync.WaitGroup
	over := make(chan struct{})
	watching.Go(func() {
		for unusable == nil {
			select {
			case news := <-o.storeNews:
				unusable = o.reportStore(news, j)
			case <-over:
				if len(o.storeNews) == 0 {
					return
				}
			}
		}
		cancel(unusable)
	})
	err := j.run(ctx)
	close(over)
	if watching.Wait(); unusable != nil {
		return unusable
	}
	return err
}
