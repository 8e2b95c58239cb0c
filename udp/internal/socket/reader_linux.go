//go:build !portable

package socket

import (
	"context"
	"net/netip"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readSlots = 128
	// slotStride is off a power of two, so that slots do not compete for cache lines.
	slotStride = maxRead + 21*64
)

// A reader fills slots from a Group's sockets, and ends a batch to free them.
type reader struct {
	group *Group
	other *reader // where answers come, if anywhere

	mu        sync.Mutex // held for a round
	endBatch  func()     // nil unless Serve is running
	wasBatch  bool       // the last round had several reads
	events    []unix.EpollEvent
	total     int64 // reads
	toRearm   []int
	coalescer coalescer
	backoff   pollBackoff

	used     int // slots in this batch
	headers  [readSlots]header
	iovecs   [readSlots]unix.Iovec
	names    [readSlots]sockaddr
	controls [readSlots]control
}

func newReader(g *Group) *reader {
	r := &reader{group: g}
	for i := range r.headers {
		r.iovecs[i].Base = &g.slots[i*slotStride]
		r.iovecs[i].SetLen(maxRead)
		h := &r.headers[i]
		h.Name, h.Iov, h.Control = (*byte)(unsafe.Pointer(&r.names[i])), &r.iovecs[i], &r.controls[i].bytes[0]
		h.SetIovlen(1)
		r.reset(i)
	}
	return r
}

// Pair says that the datagrams of two Groups answer each other. Call it before Serve.
func Pair(a, b *Group) { a.reader.other, b.reader.other = b.reader, a.reader }

// Serve calls the sockets' Receivers, and endBatch after each run of them, all
// one at a time. When ctx ends it reads what has arrived by then, and returns.
// A Receiver must not call the Group or its sockets; endBatch may. Serve can be called again.
func (g *Group) Serve(ctx context.Context, endBatch func()) error {
	raw, err := g.epoll.SyscallConn()
	if err != nil {
		return err
	}
	r := g.reader
	r.setEndBatch(endBatch)
	defer r.setEndBatch(nil)
	_ = g.epoll.SetReadDeadline(time.Time{}) // an earlier Serve has left one
	defer context.AfterFunc(ctx, func() { _ = g.epoll.SetReadDeadline(time.Unix(1, 0)) })()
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

func (r *reader) setEndBatch(endBatch func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endBatch = endBatch
}

func (r *reader) lockedRound() (reads int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.round()
}

// reset restores the lengths that the kernel overwrites.
func (r *reader) reset(slot int) {
	r.headers[slot].Namelen = unix.SizeofSockaddrInet6
	r.headers[slot].SetControllen(len(r.controls[slot].bytes))
}

// round reads once from each socket that is ready, and returns the number of reads.
func (r *reader) round() (reads int) {
	if listener := r.group.listener; listener != nil && !r.wasBatch {
		// We know which socket it is, so its datagram need not wait while we ask.
		reads, _ = r.read(listener.fd)
		r.finishBatch()
	}
	r.events = r.group.ready(r.events)
	behind := false
	for _, event := range r.events {
		if r.used > readSlots/2 {
			r.finishBatch()
		}
		n, isEmptied := r.read(int(event.Fd))
		reads += n
		if !isEmptied || r.group.listener != nil {
			r.toRearm = append(r.toRearm, int(event.Fd))
		}
		behind = behind || r.used == readSlots
	}
	r.finishBatch()
	if !behind && r.wantsPause() {
		pause()
	}
	r.group.rearm(r.toRearm)
	r.toRearm = r.toRearm[:0]
	r.wasBatch = reads > 1
	return reads
}

func (r *reader) wantsPause() bool {
	answers := r.group.promptAnswers.Load()
	if r.other != nil {
		answers += r.other.group.promptAnswers.Load() // only one of the two has dialed sockets
	}
	return r.coalescer.shouldPause(r.total, answers, time.Now())
}

func (r *reader) finishBatch() {
	if r.used > 0 {
		r.endBatch()
		r.total += int64(r.used)
		r.used = 0
	}
}

// read fills free slots from one socket. It returns how many, and whether that was all.
func (r *reader) read(fd int) (n int, isEmptied bool) {
	n, errno := r.readLocked(fd)
	if errno != 0 && errno != unix.EAGAIN {
		r.group.noteError(errno) // an ICMP error, now cleared; datagrams may wait behind it
		return 0, false
	}
	return n, r.used < readSlots
}

func (r *reader) readLocked(fd int) (int, unix.Errno) {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	c := r.group.conns[fd]
	if c == nil {
		return 0, 0
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(fd), uintptr(unsafe.Pointer(&r.headers[r.used])), uintptr(readSlots-r.used), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	if c.dialed {
		c.noteAnswer()
	}
	c.backedUp = c.backedUp || n > 1
	for range n {
		r.deliver(c, r.used)
		r.reset(r.used)
		r.used++
	}
	return int(n), 0
}

// deliver hands over the datagram in a slot, or each one of a train.
func (r *reader) deliver(c *Conn, slot int) {
	h := &r.headers[slot]
	segment, localIP := parseControl(r.controls[slot].bytes[:h.Controllen], c.local.Addr())
	var peer, local netip.AddrPort
	if !c.dialed {
		peer, local = r.names[slot].get(), netip.AddrPortFrom(localIP, c.local.Port())
	}
	rest := r.group.slots[slot*slotStride:][:h.length]
	for ; segment > 0 && len(rest) > segment; rest = rest[segment:] {
		c.receive(rest[:segment:segment], peer, local)
	}
	c.receive(rest[:len(rest):len(rest)], peer, local)
}
