package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/capture"
)

// A relayWatcher turns what a relay does into notices and captures.
type relayWatcher struct {
	quiet              bool
	keys               [2]udp.Key // by direction
	drops              *report.DropNotices
	forwarded, dropped recording
}

// newRelayWatcher sets the hooks of config.
func (o *udpOptions) newRelayWatcher(config *udp.Config) (*relayWatcher, error) {
	w := &relayWatcher{
		quiet: o.reports.quiet, drops: report.NewDropNotices(o.reports.quiet),
		keys:      [2]udp.Key{udp.Request: config.Requests.Key, udp.Reply: o.addressKey},
		forwarded: recording{flag: "--capture", path: o.capture},
		dropped:   recording{flag: "--dropped", path: o.dropped},
	}
	for _, r := range []*recording{&w.forwarded, &w.dropped} {
		if err := r.check(); err != nil {
			return nil, err
		}
	}
	if err := refuseSharedPipe(fileAt(o.capture), fileAt(o.dropped)); err != nil {
		return nil, err
	}
	config.Notice = w.notice
	if o.capture != "" {
		config.Forwarded = func(at time.Time, _ udp.Direction, d udp.Datagram) { w.forwarded.add(at, d) }
	}
	if o.dropped != "" || !o.reports.quiet || o.Given("control") {
		config.Dropped = w.drop
	}
	return w, refuseOverlap(nil, fileAt(o.capture), fileAt(o.dropped), o.sharing.storeFile())
}

func (w *relayWatcher) drop(at time.Time, way udp.Direction, d udp.Datagram, why shaper.Reason) {
	w.dropped.addDropped(at, d, why)
	drops := &w.drops.Drops
	if way == udp.Reply {
		drops = &w.drops.Replies
		d.From, d.To = d.To, d.From // as its key saw it
	}
	noteDatagram(drops, w.keys[way], d, why)
}

func (w *relayWatcher) notice(err error) {
	switch {
	case errors.Is(err, udp.ErrSend) && w.quiet:
	case errors.Is(err, syscall.EPIPE): // stdout's reader has left, which ends us without a word
	case errors.Is(err, udp.ErrSessionsFull), errors.Is(err, udp.ErrNoPorts):
		report.Notice("%v (see --max-sessions and --idle)", err)
	default:
		report.Notice("%v", err)
	}
}

// openFiles calls announce if it succeeds, before either file can complain.
func (w *relayWatcher) openFiles(announce func()) error {
	for _, r := range []*recording{&w.forwarded, &w.dropped} {
		r.complaining.Lock()
		defer r.complaining.Unlock()
	}
	if err := w.forwarded.open(); err != nil {
		return err
	}
	// A file that has only now been created may be the other one, by another name.
	if err := refuseOverlap(nil, fileAt(w.forwarded.path), fileAt(w.dropped.path)); err != nil {
		return err
	}
	if err := w.dropped.open(); err != nil {
		return err
	}
	announce()
	return nil
}

func (w *relayWatcher) reopens() (all []reopen) {
	for _, r := range []*recording{&w.forwarded, &w.dropped} {
		if r.path != "" {
			all = append(all, r.reopen)
		}
	}
	return all
}

func (w *relayWatcher) closeFiles() {
	w.forwarded.close()
	w.dropped.close()
}

// A recording is the capture that a flag asks for. With no path it does nothing.
type recording struct {
	flag, path string
	recorder   *capture.Recorder
	isOpen     atomic.Bool

	complaining sync.Mutex
	complaint   string // the last one
}

func (r *recording) check() error {
	switch {
	case r.path == "-":
		return cli.Usagef("%s takes the name of a file", r.flag).Hint("for standard output, write /dev/stdout")
	case strings.HasSuffix(strings.ToLower(r.path), ".gz"):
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
