package linerate

// maxHeldBytes bounds the units that wait to be judged or printed, counting
// heldOverhead for each. Beyond it they are judged early. With the spare room in
// the input and in the queues, that keeps the process under 160 MB. The smallest
// units, with those of one more read, still fit a ring of 2^19.
const (
	maxHeldBytes = 48 << 20
	heldOverhead = 128
)

// A serial is the number of a unit in the input. Serials wrap around.
type serial uint32

type heldUnit struct {
	end    int64 // in the input; it starts where the one before ends
	tokens int64
	at     int64 // its time, once the sorter has emitted it; zero before the first time

	role   role
	ready  bool  // nothing keeps it from being retired
	timed  bool  // it has a time of its own
	sorted bool  // it went to the sorter, as all do that are judged and not blank
	reason uint8 // why it was dropped, as an index in eventTime.reasons
}

// heldUnits is a queue of consecutive units, in which any can be reached by its serial.
type heldUnits struct {
	ring        []heldUnit // its length is a power of two
	first, next serial
	start       int64 // of the first
}

func (h *heldUnits) len() int { return int(h.next - h.first) }

func (h *heldUnits) at(n serial) *heldUnit { return &h.ring[int(n)&(len(h.ring)-1)] }

func (h *heldUnits) startOf(n serial) int64 {
	if n == h.first {
		return h.start
	}
	return h.at(n - 1).end
}

// has reports whether a unit is still held.
func (h *heldUnits) has(n serial) bool { return n-h.first < h.next-h.first }

// firstIsReady reports whether there is a unit to retire.
func (h *heldUnits) firstIsReady() bool { return h.len() > 0 && h.at(h.first).ready }

func (h *heldUnits) overflows() bool {
	return h.startOf(h.next)-h.start+heldOverhead*int64(h.len()) > maxHeldBytes
}

func (h *heldUnits) push(u *unit) serial {
	if h.len() == len(h.ring) {
		h.grow()
	}
	if h.len() == 0 {
		h.start = u.start
	}
	held := h.at(h.next)
	*held = heldUnit{}
	held.end, held.tokens, held.role = u.end, u.tokens, u.role
	h.next++
	return h.next - 1
}

func (h *heldUnits) pop() {
	h.start = h.at(h.first).end
	h.first++
}

// grow takes large steps, because each outgrown ring stays in memory for a while.
func (h *heldUnits) grow() {
	old := *h
	h.ring = make([]heldUnit, max(1<<7, 4*len(h.ring)))
	for n := h.first; n != h.next; n++ {
		*h.at(n) = *old.at(n)
	}
}
