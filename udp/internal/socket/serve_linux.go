//go:build !portable

package socket

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Serve calls the sockets' Receivers, and endBatch after each run of them, all
// one at a time. When ctx ends it reads what has arrived by then, and returns.
// A Receiver must not call the Group or its sockets; endBatch may.
func (g *Group) Serve(ctx context.Context, endBatch func()) error {
	return newReader(g, endBatch).serve(ctx)
}

// ServeBoth serves two Groups whose datagrams answer each other.
func ServeBoth(ctx context.Context, a *Group, endA func(), b *Group, endB func()) error {
	one, other := newReader(a, endA), newReader(b, endB)
	one.other, other.other = other, one
	readers, ctx := errgroup.WithContext(ctx)
	readers.Go(func() error { return one.serve(ctx) })
	readers.Go(func() error { return other.serve(ctx) })
	return readers.Wait()
}

func (r *reader) serve(ctx context.Context) error {
	epoll := r.group.epoll
	raw, err := epoll.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = epoll.SetReadDeadline(time.Unix(1, 0)) })()
	// Going back to Go's poller after every round, even under a flood, lets
	// timers and other goroutines run on a single core. If more is waiting,
	// arming its socket has already raised the event that brings us back.
	err = raw.Read(func(uintptr) bool {
		if isFew(r.lockedRound()) && r.other != nil {
			r.other.busyPoll()
		}
		return false
	})
	if ctx.Err() == nil {
		return err
	}
	for start := time.Now(); r.lockedRound() > 0 && time.Since(start) < finalReadTime; {
	}
	return nil
}

func (r *reader) lockedRound() (reads int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.round()
}
