package capture

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"time"
)

// Each payload follows its time, its sizes as captured and on the wire, and its two ends.
const (
	packedEndSize    = 16 + 2 + 1 // an address, a port, and the address's length
	packedHeaderSize = 8 + 4 + 4 + 2*packedEndSize
)

// packed is datagrams in one buffer, which never grows and has no pointers. So it
// costs no time to copy or collect, and only the part in use takes memory.
type packed struct {
	data  []byte
	count int
}

// add reports false if there is no room.
func (p *packed) add(at time.Duration, d *Datagram) bool {
	if len(p.data)+packedHeaderSize+len(d.Payload) > cap(p.data) {
		return false
	}
	data := binary.LittleEndian.AppendUint64(p.data, uint64(at))
	data = appendEnd(appendEnd(appendWords(data, uint32(len(d.Payload)), uint32(d.Size)), d.From), d.To)
	p.data = append(data, d.Payload...)
	p.count++
	return true
}

func (p *packed) all() iter.Seq2[time.Duration, Datagram] {
	return func(yield func(time.Duration, Datagram) bool) {
		for data := p.data; len(data) > 0; {
			at, end := time.Duration(littleEndian.Uint64(data)), packedHeaderSize+littleEndian.Uint32(data[8:])
			d := Datagram{Size: int(littleEndian.Uint32(data[12:]))}
			d.From, d.To, d.Payload = endAt(data[16:]), endAt(data[16+packedEndSize:]), data[packedHeaderSize:end]
			if data = data[end:]; !yield(at, d) {
				return
			}
		}
	}
}

// appendEnd leaves out the zone, which a packet does not have either.
func appendEnd(data []byte, end netip.AddrPort) []byte {
	ip := end.Addr().As16()
	return append(binary.LittleEndian.AppendUint16(append(data, ip[:]...), end.Port()), byte(end.Addr().BitLen()))
}

func endAt(data []byte) netip.AddrPort {
	addr := netip.AddrFrom16([16]byte(data))
	if data[18] == 32 {
		addr = addr.Unmap()
	}
	return netip.AddrPortFrom(addr, littleEndian.Uint16(data[16:]))
}
