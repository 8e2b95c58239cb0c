package main

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

// A recording is the capture that a flag asks for. With no path it does nothing.
type recording struct {
	flag, path string
	recorder   *capture.Recorder
	isOpen     atomic.Bool

	complaining sync.Mutex
	complaint   string // the last one
}

func (r *recording) check() error {
	if strings.HasSuffix(strings.ToLower(r.path), ".gz") {
		return cli.Usagef("%s records live traffic as plain pcap, and %s names gzip", r.flag, r.path).Hint("leave out .gz, or write %s >(gzip > FILE)", r.flag)
	}
	return nil
}

func (r *recording) open() (err error) {
	if r.path == "" {
		return nil
	}
	if r.recorder, err = capture.NewRecorder(r.path, r.complain); err != nil {
		return fmt.Errorf("%s: %w", r.flag, err)
	}
	r.isOpen.Store(true)
	return nil
}

func (r *recording) reopen() (finish func(commit bool), err error) {
	if r.path == "" {
		return func(bool) {}, nil
	}
	if !r.isOpen.Load() {
		return nil, fmt.Errorf("%s: the file is still being opened", r.flag)
	}
	if finish, err = r.recorder.Reopen(); err != nil {
		return nil, fmt.Errorf("%s: %w", r.flag, err)
	}
	return finish, nil
}

func (r *recording) add(at time.Time, d udp.Datagram) {
	if r.recorder != nil {
		r.recorder.Record(at, d.From, d.To, d.Payload)
	}
}

// addDropped waits for the disk once a queue is being emptied, as no traffic is left to hold up.
func (r *recording) addDropped(at time.Time, d udp.Datagram, why shaper.Reason) {
	if r.recorder != nil && why == shaper.ReasonClosed {
		r.recorder.BlockWhenFull()
	}
	r.add(at, d)
}

func (r *recording) close() {
	if r.recorder != nil {
		r.complain(r.recorder.Close())
	}
}

func (r *recording) complain(err error) {
	r.complaining.Lock()
	defer r.complaining.Unlock()
	if err != nil && err.Error() != r.complaint {
		r.complaint = err.Error()
		report.Notice("%s: %v", r.flag, err)
	}
}
