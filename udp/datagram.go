package udp

import (
	"net/netip"
	"sync"
)

// A Datagram is a UDP payload and its addresses. In a relay, one address is
// the client's and the other is the one that the client wrote to.
type Datagram struct {
	From, To netip.AddrPort
	Payload  []byte

	kept *[]byte // the pooled buffer that holds Payload, if one does
}

// bufferStep is the most by which a buffer exceeds its payload, and so is
// covered by the 64 bytes extra that a queue counts for each unit.
const bufferStep = 64

// buffers holds spare buffers by size, in steps.
var buffers [1<<16/bufferStep + 1]sync.Pool

// keep returns d with a payload of its own, to wait in a queue.
func (d Datagram) keep() Datagram {
	steps := (len(d.Payload) + bufferStep - 1) / bufferStep
	if d.kept, _ = buffers[steps].Get().(*[]byte); d.kept == nil {
		d.kept = new(make([]byte, steps*bufferStep))
	}
	d.Payload = append((*d.kept)[:0], d.Payload...)
	return d
}

// release ends the life of a payload that keep made.
func (d *Datagram) release() {
	if d.kept != nil {
		buffers[len(*d.kept)/bufferStep].Put(d.kept)
	}
}
