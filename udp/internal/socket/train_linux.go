//go:build !portable

package socket

import "slices"

const (
	maxTrainLength = 64    // newer kernels take 128
	maxTrainBytes  = 65507 // the largest IPv4 payload

	// maxLookBack is how many of the latest trains a datagram tries to join.
	maxLookBack = 32
)

// A train is datagrams to one destination that the kernel takes as a single
// buffer and cuts by size (GSO). So all have one size, but for the last, which
// may be shorter and may not be empty.
type train struct {
	first, last int // indexes of messages, linked by planner.next
	length      int
	bytes       int
	segment     int
}

func (t *train) takes(size, maxSegment int) bool {
	return 0 < size && size <= t.segment && t.segment <= maxSegment &&
		t.bytes == t.length*t.segment && t.length < maxTrainLength && t.bytes+size <= maxTrainBytes
}

// A planner sorts messages into trains, keeping the order of each destination's.
type planner struct {
	trains []train
	next   []int // for each message, the one after it in its train
}

func (p *planner) plan(batch []Message, inOrder bool) {
	lookBack := maxLookBack
	if inOrder {
		lookBack = 1
	}
	p.trains = p.trains[:0]
	p.next = p.next[:0]
	for i := range batch {
		m := &batch[i]
		size := len(m.Payload)
		p.next = append(p.next, 0)
		if t := p.latestTrain(batch, m, lookBack); t != nil && t.takes(size, m.Conn.maxSegment) {
			p.next[t.last] = i
			t.last = i
			t.length++
			t.bytes += size
		} else {
			p.trains = append(p.trains, train{first: i, last: i, length: 1, bytes: size, segment: size})
		}
	}
}

func (p *planner) latestTrain(batch []Message, m *Message, lookBack int) *train {
	for i := len(p.trains) - 1; i >= max(0, len(p.trains)-lookBack); i-- {
		t := &p.trains[i]
		if head := &batch[t.first]; head.Conn == m.Conn && (m.Conn.dialed || head.Peer == m.Peer && head.Local == m.Local) {
			return t
		}
	}
	return nil
}

// split makes a train of each datagram in trains[i].
func (p *planner) split(batch []Message, i int) {
	t := p.trains[i]
	p.trains = slices.Insert(p.trains, i, make([]train, t.length-1)...)
	for m := t.first; t.length > 0; m, i, t.length = p.next[m], i+1, t.length-1 {
		size := len(batch[m].Payload)
		p.trains[i] = train{first: m, last: m, length: 1, bytes: size, segment: size}
	}
}
