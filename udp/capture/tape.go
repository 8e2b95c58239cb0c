package capture

import (
	"iter"
	"time"

	"github.com/throttle/throttle/udp"
)

const (
	tapeBytes     = 64 << 20
	tapeDatagrams = 1 << 19
)

// A tape holds a small capture's datagrams, so that a loop costs nothing however
// short it is. It never grows and its bulk has no pointers, as copying or
// collecting it would upset the schedule. Only the part in use takes memory.
type tape struct {
	records  []tapeRecord
	payloads []byte
	flows    []flow
	numbers  map[flow]int32
}

type tapeRecord struct {
	gap                  time.Duration
	flow, captured, size int32
}

func newTape() *tape {
	return &tape{records: make([]tapeRecord, 0, tapeDatagrams), payloads: make([]byte, 0, tapeBytes), numbers: map[flow]int32{}}
}

// add reports false if the tape is full.
func (t *tape) add(gap time.Duration, d *Datagram) bool {
	if len(t.records) == tapeDatagrams || len(t.payloads)+len(d.Payload) > tapeBytes {
		return false
	}
	f := flow{d.From, d.To}
	number, known := t.numbers[f]
	if !known {
		number = int32(len(t.flows))
		t.numbers[f], t.flows = number, append(t.flows, f)
	}
	t.records = append(t.records, tapeRecord{gap, number, int32(len(d.Payload)), int32(d.Size)})
	t.payloads = append(t.payloads, d.Payload...)
	return true
}

// all yields each datagram, with the time since the one before.
func (t *tape) all() iter.Seq2[time.Duration, Datagram] {
	return func(yield func(time.Duration, Datagram) bool) {
		payloads := t.payloads
		for _, r := range t.records {
			f := t.flows[r.flow]
			if !yield(r.gap, Datagram{udp.Datagram{From: f.from, To: f.to, Payload: payloads[:r.captured]}, int(r.size)}) {
				return
			}
			payloads = payloads[r.captured:]
		}
	}
}
