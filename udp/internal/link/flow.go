package link

import (
	"encoding/binary"
	"hash/maphash"
	"net/netip"
)

// A Flow stands for the datagrams from one address and port to another. It is a
// hash, which as the key of a map is several times faster than the two addresses.
type Flow uint64

var flowSeed = maphash.MakeSeed()

// FlowOf returns the same Flow for the same ends, within one process.
func FlowOf(from, to netip.AddrPort) Flow {
	var ends [2 * (16 + 2)]byte
	*(*[16]byte)(ends[0:]) = from.Addr().As16()
	*(*[16]byte)(ends[16:]) = to.Addr().As16()
	binary.NativeEndian.PutUint32(ends[32:], uint32(from.Port())<<16|uint32(to.Port()))
	return Flow(maphash.Bytes(flowSeed, ends[:]))
}
