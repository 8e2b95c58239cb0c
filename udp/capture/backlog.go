package capture

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// chunkSize is a backlog worth writing at once.
	chunkSize = 256 << 10
	// maxChunks bounds a Recorder's memory, the chunk being written included.
	maxChunks = 16 << 20 / chunkSize

	// In a chunk, each payload follows its time, its size and two addresses with ports.
	addrPortSize     = 16 + 2
	recordHeaderSize = 8 + 4 + 2*addrPortSize
)

// A backlog is datagrams that are yet to be written. It is made of chunks of one
// size, so that it neither grows by copying nor keeps memory once it has emptied.
type backlog struct{ chunks []*chunk }

type chunk struct {
	data    []byte
	records int
}

var spareChunks = sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, chunkSize)} }}

type record struct {
	at       time.Time
	from, to netip.AddrPort
	payload  []byte
}

// lastFits reports whether the last chunk has room for a payload.
func (b *backlog) lastFits(payload []byte) bool {
	n := len(b.chunks)
	return n > 0 && len(b.chunks[n-1].data)+recordHeaderSize+len(payload) <= chunkSize
}

func (b *backlog) hasRoom(payload []byte) bool {
	return len(b.chunks) < maxChunks-1 || b.lastFits(payload)
}

func (b *backlog) add(r record) {
	if !b.lastFits(r.payload) {
		b.chunks = append(b.chunks, spareChunks.Get().(*chunk))
	}
	last := b.chunks[len(b.chunks)-1]
	data := binary.NativeEndian.AppendUint64(last.data, uint64(r.at.UnixNano()))
	data = binary.NativeEndian.AppendUint32(data, uint32(len(r.payload)))
	data = appendAddrPort(appendAddrPort(data, r.from), r.to)
	last.data = append(data, r.payload...)
	last.records++
}

// take removes the oldest chunk, or returns nil.
func (b *backlog) take() *chunk {
	if len(b.chunks) == 0 {
		return nil
	}
	oldest := b.chunks[0]
	b.chunks = slices.Delete(b.chunks, 0, 1)
	return oldest
}

func (c *chunk) all() iter.Seq[record] {
	return func(yield func(record) bool) {
		for data := c.data; len(data) > 0; {
			at, size := binary.NativeEndian.Uint64(data), binary.NativeEndian.Uint32(data[8:])
			addresses, rest := data[8+4:], data[recordHeaderSize:]
			if !yield(record{time.Unix(0, int64(at)), addrPortAt(addresses), addrPortAt(addresses[addrPortSize:]), rest[:size]}) {
				return
			}
			data = rest[size:]
		}
	}
}

func (c *chunk) release() {
	*c = chunk{data: c.data[:0]}
	spareChunks.Put(c)
}

// appendAddrPort leaves out the zone, which a packet does not have either.
func appendAddrPort(data []byte, addr netip.AddrPort) []byte {
	ip := addr.Addr().As16()
	return binary.NativeEndian.AppendUint16(append(data, ip[:]...), addr.Port())
}

func addrPortAt(data []byte) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(data)), binary.NativeEndian.Uint16(data[16:]))
}
