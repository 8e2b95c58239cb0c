package capture

import (
	"bytes"
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"
)

// Fragments are joined here because gopacket's ip4defrag refuses a last one of
// under eight bytes, and has no counterpart for IPv6.
const (
	fragmentTimeout = 30 * time.Second // as in Linux
	maxFragments    = 2048             // of one datagram; the smallest MTU needs 1,365
)

type assemblyKey struct {
	from, to netip.Addr
	id       uint32
}

// An assembly gathers the fragments of one datagram.
type assembly struct {
	key     assemblyKey
	began   time.Time
	members []*entry // in file order
	pieces  []piece  // by offset
	size    int      // of the whole; 0 until its end is seen
	seen    int      // bytes, repeats included

	last      *entry // the member that made it whole, and now stands for it
	closing   piece  // that member's
	repeated  bool   // it had more bytes by then than it needed
	abandoned bool
}

type piece struct {
	offset, size int
	data         []byte // shorter than size if snapped
}

type reassembler struct {
	decoder    decoder
	open       map[assemblyKey]*assembly // and those that are whole, until they arrive
	incomplete int
}

// add files a fragment. If it completes a datagram, e becomes that datagram.
func (r *reassembler) add(e *entry) {
	p := new(packet)
	r.decoder.frame(&e.frame, p) // again, so that ordinary entries need no room for it
	key := assemblyKey{p.from, p.to, p.id}
	if a := r.open[key]; a != nil && a.endsAgainWith(p) {
		e.assembly = a
		e.content = contentDatagram
		e.datagram = a.last.datagram
		a.last.content = contentFragment
		a.last = e
		a.members = append(a.members, e)
		return
	}
	a := r.assemblyFor(key, e.frame.time)
	e.assembly = a
	a.insert(e, p)
	if len(a.pieces) > maxFragments || p.offset+p.size > math.MaxUint16 {
		r.abandon(a)
		return
	}
	if !a.isWhole() {
		return
	}
	a.closing = piece{p.offset, p.size, p.body}
	a.repeated = a.seen > a.size
	p.body = a.join()
	p.size = a.size
	if !r.decoder.datagram(p, &e.datagram) {
		r.abandon(a)
		return
	}
	e.content = contentDatagram
	a.last = e
}

// arrived forgets the datagram that e stands for, which can take no more repeats.
func (r *reassembler) arrived(e *entry) {
	if a := e.assembly; a != nil && r.open[a.key] == a {
		delete(r.open, a.key)
	}
}

// endsAgainWith reports whether p repeats the fragment that made a whole, in a
// capture that repeats the others too, as one of a bridge and its port does.
func (a *assembly) endsAgainWith(p *packet) bool {
	return a.last != nil && a.repeated && len(a.members) < maxFragments &&
		p.offset == a.closing.offset && p.size == a.closing.size && bytes.Equal(p.body, a.closing.data)
}

func (r *reassembler) assemblyFor(key assemblyKey, now time.Time) *assembly {
	if a := r.open[key]; a != nil && a.last == nil {
		if now.Sub(a.began).Abs() <= fragmentTimeout {
			return a
		}
		r.abandon(a)
	}
	a := &assembly{key: key, began: now}
	r.open[key] = a
	return a
}

func (r *reassembler) abandon(a *assembly) {
	a.abandoned = true
	r.incomplete++
	delete(r.open, a.key)
}

func (a *assembly) insert(e *entry, p *packet) {
	i, _ := slices.BinarySearchFunc(a.pieces, p.offset, func(other piece, offset int) int { return cmp.Compare(other.offset, offset) })
	a.pieces = slices.Insert(a.pieces, i, piece{p.offset, p.size, p.body})
	a.members = append(a.members, e)
	a.seen += p.size
	if !p.moreFragments {
		a.size = p.offset + p.size
	}
}

func (a *assembly) isWhole() bool {
	if a.size == 0 || a.seen < a.size {
		return false
	}
	covered := 0
	for _, p := range a.pieces {
		if p.offset > covered {
			break
		}
		covered = max(covered, p.offset+p.size)
	}
	return covered >= a.size
}

// join returns the datagram as far as its first snapped byte.
func (a *assembly) join() []byte {
	whole := make([]byte, 0, a.size)
	for _, p := range a.pieces {
		if overlap := len(whole) - p.offset; overlap >= 0 && overlap < len(p.data) {
			whole = append(whole, p.data[overlap:]...)
		}
	}
	return whole[:min(len(whole), a.size)]
}

// earlierFragments returns the other frames of the datagram that e completed.
func (e *entry) earlierFragments() []*entry {
	if e.assembly == nil {
		return nil
	}
	return e.assembly.members[:len(e.assembly.members)-1]
}
