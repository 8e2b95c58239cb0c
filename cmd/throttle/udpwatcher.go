package main

import (
	"errors"
	"syscall"
	"time"

	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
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
	if o.dropped != "" || !o.reports.quiet {
		config.Dropped = w.drop
	}
	return w, refuseOverlap(nil, fileAt(o.capture), fileAt(o.dropped), o.sharing.storeFile())
}

func (w *relayWatcher) drop(at time.Time, way udp.Direction, d udp.Datagram, why shaper.Reason) {
	w.dropped.addDropped(at, d, why)
	if way == udp.Reply {
		d.From, d.To = d.To, d.From // as its key saw it
	}
	noteDatagram(w.drops, w.keys[way], d, why)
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

func (w *relayWatcher) closeFiles() {
	w.forwarded.close()
	w.dropped.close()
}
