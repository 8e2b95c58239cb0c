package timeline

// A queue yields its earliest item, the first pushed among equals. Items that
// come in order, as most do, pass through a ring in constant time; only the
// others pay for a heap.
type queue[T any] struct {
	ring       []entry[T] // its length is a power of two
	head, tail int        // they only grow; a mask makes them indexes
	heap       []entry[T]
	pushed     uint64
}

type entry[T any] struct {
	at     int64
	serial uint64
	item   T
}

func (e *entry[T]) before(other *entry[T]) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

func (q *queue[T]) len() int { return q.tail - q.head + len(q.heap) }

func (q *queue[T]) slot(i int) *entry[T] { return &q.ring[i&(len(q.ring)-1)] }

func (q *queue[T]) push(at int64, item T) {
	q.pushed++
	e := entry[T]{at, q.pushed, item}
	if q.tail != q.head && at < q.slot(q.tail-1).at {
		q.pushHeap(e)
		return
	}
	if q.tail-q.head == len(q.ring) {
		q.grow()
	}
	*q.slot(q.tail) = e
	q.tail++
}

func (q *queue[T]) grow() {
	ring := make([]entry[T], max(16, 2*len(q.ring)))
	for i := range q.ring {
		ring[i] = *q.slot(q.head + i)
	}
	q.ring, q.head, q.tail = ring, 0, len(q.ring)
}

// heapLeads relies on the ring's last item being later than all in the heap.
func (q *queue[T]) heapLeads() bool {
	return len(q.heap) > 0 && q.heap[0].before(q.slot(q.head))
}

func (q *queue[T]) earliest() int64 {
	if q.heapLeads() {
		return q.heap[0].at
	}
	return q.slot(q.head).at
}

func (q *queue[T]) pop() (int64, T) {
	var e entry[T]
	if q.heapLeads() {
		e = q.popHeap()
	} else {
		slot := q.slot(q.head)
		e, *slot = *slot, e
		q.head++
	}
	return e.at, e.item
}

// The heap is written out because container/heap would box every entry.

func (q *queue[T]) pushHeap(e entry[T]) {
	q.heap = append(q.heap, e)
	i := len(q.heap) - 1
	for ; i > 0 && e.before(&q.heap[(i-1)/2]); i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = e
}

func (q *queue[T]) popHeap() entry[T] {
	n := len(q.heap) - 1
	top, last := q.heap[0], q.heap[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && q.heap[child+1].before(&q.heap[child]) {
			child++
		}
		if last.before(&q.heap[child]) {
			break
		}
		q.heap[i] = q.heap[child]
	}
	q.heap[i] = last
	q.heap[n] = entry[T]{}
	q.heap = q.heap[:n]
	return top
}
