package capture

import (
	"iter"
	"net/netip"
	"time"

	"github.com/throttle/throttle/udp"
)

const (
	maxCachedBytes     = 64 << 20
	maxCachedDatagrams = 1 << 19
)

type flow struct{ from, to netip.AddrPort }

// A loopCache holds a small capture's datagrams, so that a loop costs nothing however
// short it is. It never grows and its bulk has no pointers, as copying or
// collecting it would upset the schedule. Only the part in use takes memory.
type loopCache struct {
	records  []cachedDatagram
	payloads []byte
	flows    []flow
	numbers  map[flow]int32
}

type cachedDatagram struct {
	gap                  time.Duration
	flow, captured, size int32
}

func newLoopCache() *loopCache {
	return &loopCache{records: make([]cachedDatagram, 0, maxCachedDatagrams), payloads: make([]byte, 0, maxCachedBytes), numbers: map[flow]int32{}}
}

// add reports false if the cache is full.
func (c *loopCache) add(gap time.Duration, d *Datagram) bool {
	if len(c.records) == maxCachedDatagrams || len(c.payloads)+len(d.Payload) > maxCachedBytes {
		return false
	}
	f := flow{d.From, d.To}
	number, known := c.numbers[f]
	if !known {
		number = int32(len(c.flows))
		c.numbers[f], c.flows = number, append(c.flows, f)
	}
	c.records = append(c.records, cachedDatagram{gap, number, int32(len(d.Payload)), int32(d.Size)})
	c.payloads = append(c.payloads, d.Payload...)
	return true
}

// all yields each datagram, with the time since the one before.
func (c *loopCache) all() iter.Seq2[time.Duration, Datagram] {
	return func(yield func(time.Duration, Datagram) bool) {
		payloads := c.payloads
		for _, r := range c.records {
			f := c.flows[r.flow]
			if !yield(r.gap, Datagram{udp.Datagram{From: f.from, To: f.to, Payload: payloads[:r.captured]}, int(r.size)}) {
				return
			}
			payloads = payloads[r.captured:]
		}
	}
}
