//go:build !linux || portable

package socket

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

const (
	// A socket counts as emptied once this many reads in a row have waited quietWait
	// in vain. One might have passed its deadline before it began, on a busy machine.
	quietReads = 3
	quietWait  = 5 * time.Millisecond
	// minFinalReads are made however long they take, as in one batch on Linux.
	minFinalReads = 128
)

// A Group is a set of sockets, each read by a goroutine of its own.
type Group struct {
	// OnRefusal, unless nil, is called when a dialed socket hears that nothing
	// listens at its peer. Set it before the first Dial.
	OnRefusal func()

	batch   sync.Mutex // held for each batch, which is one datagram
	readers sync.WaitGroup

	mu          sync.Mutex
	conns       map[*Conn]bool
	startReader func(*Conn) // nil unless Serve is running
}

// NewGroup returns an empty Group. There is no offload on this path.
func NewGroup(bool) (*Group, error) { return &Group{conns: map[*Conn]bool{}}, nil }

// A Conn is a socket in a Group.
type Conn struct {
	group  *Group
	udp    *net.UDPConn
	local  netip.AddrPort
	dialed bool

	mu      sync.Mutex
	receive Receiver // nil once closed
}

// Listen adds a socket bound to addr. With no IP address, it listens on all.
func (g *Group) Listen(addr netip.AddrPort, receive Receiver) (*Conn, error) {
	conn, err := listen(addr)
	if err != nil {
		return nil, err
	}
	if boundTo(conn).Addr().IsUnspecified() {
		askForDestinations(conn)
	}
	return g.add(&Conn{udp: conn, receive: receive}), nil
}

// Dial adds a socket connected to addr.
func (g *Group) Dial(addr netip.AddrPort, receive Receiver) (*Conn, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	return g.add(&Conn{udp: conn, dialed: true, receive: receive}), nil
}

func (g *Group) add(c *Conn) *Conn {
	c.group = g
	c.local = boundTo(c.udp)
	// The BSDs refuse a size above their limit, where Linux grants what it can.
	for size := receiveBuffer; size > maxRead && c.udp.SetReadBuffer(size) != nil; size /= 2 {
	}
	makeRoomToSend(c.udp)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conns[c] = true
	if g.startReader != nil {
		g.startReader(c)
	}
	return c
}

// readAll reads c until it is closed, or ctx ends.
func (g *Group) readAll(ctx context.Context, c *Conn, endBatch func()) {
	_ = c.udp.SetReadDeadline(time.Time{}) // an earlier Serve has left one
	defer context.AfterFunc(ctx, func() { _ = c.udp.SetReadDeadline(time.Unix(1, 0)) })()
	for {
		switch err := g.read(c, endBatch); {
		case errors.Is(err, net.ErrClosed):
			return
		case errors.Is(err, os.ErrDeadlineExceeded):
			g.readRest(c, endBatch)
			return
		default:
			g.noteError(err) // any other is about one datagram
		}
	}
}

// readRest reads what has arrived by now.
func (g *Group) readRest(c *Conn, endBatch func()) {
	start := time.Now()
	for reads, quiet := 0, 0; quiet < quietReads && (reads < minFinalReads || time.Since(start) < finalReadTime); reads++ {
		if c.udp.SetReadDeadline(time.Now().Add(quietWait)) != nil {
			return // it is closed
		}
		if err := g.read(c, endBatch); errors.Is(err, os.ErrDeadlineExceeded) {
			quiet++
		} else {
			quiet = 0
			g.noteError(err)
		}
	}
}

type buffer struct {
	payload [maxRead]byte
	control [128]byte
}

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func (g *Group) read(c *Conn, endBatch func()) error {
	if c.dialed { // there are thousands, so they wait without a buffer
		if err := awaitDatagram(c.udp); err != nil {
			return err
		}
	}
	b := buffers.Get().(*buffer)
	defer buffers.Put(b)
	n, controlSize, _, from, err := c.udp.ReadMsgUDPAddrPort(b.payload[:], b.control[:])
	if err != nil {
		return err
	}
	var peer, local netip.AddrPort
	if !c.dialed {
		peer, local = Unmap(from), destination(b.control[:controlSize], c.local)
	}
	g.batch.Lock()
	defer g.batch.Unlock()
	c.deliver(b.payload[:n:n], peer, local)
	endBatch()
	return nil
}

func (c *Conn) deliver(payload []byte, peer, local netip.AddrPort) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.receive != nil {
		c.receive(payload, peer, local)
	}
}

// Serve calls the sockets' Receivers, and endBatch after each run of them, all
// one at a time. When ctx ends it reads what has arrived by then, and returns.
// A Receiver must not call the Group or its sockets; endBatch may. Serve can be called again.
func (g *Group) Serve(ctx context.Context, endBatch func()) error {
	g.mu.Lock()
	g.startReader = func(c *Conn) { g.readers.Go(func() { g.readAll(ctx, c, endBatch) }) }
	for c := range g.conns {
		g.startReader(c)
	}
	g.mu.Unlock()
	<-ctx.Done()
	g.mu.Lock()
	g.startReader = nil
	g.mu.Unlock()
	g.readers.Wait()
	return nil
}

// Pair says that the datagrams of two Groups answer each other, which only Linux makes use of.
func Pair(_, _ *Group) {}

// Overflows returns zero: only Linux counts them for each socket.
func (g *Group) Overflows() int64 { return 0 }

// Close releases the Group, once Serve has returned and its sockets are closed.
func (g *Group) Close() {}

// Close closes the socket. Its Receiver is not called afterwards.
func (c *Conn) Close() {
	c.mu.Lock()
	c.receive = nil
	c.mu.Unlock()
	c.udp.Close()
	c.group.mu.Lock()
	defer c.group.mu.Unlock()
	delete(c.group.conns, c)
}
