package compare

import (
	"bytes"
	"container/heap"
	"encoding/binary"
	"time"
)

// A window holds every unit of the last period, and knows each key's level: its
// amount in that time. There may be millions of both, so neither takes a pointer.
type window struct {
	period time.Duration
	ids    *keyIDs
	levels levelHeap

	count          int          // of samples
	oldest, newest sample       // if there are any
	later          bytes.Buffer // those after the oldest, as varints; a time counts from the one before
}

type sample struct {
	at     time.Duration
	amount int64
	id     int32
}

// add returns the key's level. Samples that are a period old must have been removed.
func (w *window) add(at time.Duration, key uint64, amount int64) int64 {
	s := sample{at, amount, w.ids.acquire(key)}
	if w.count++; w.count == 1 {
		w.oldest = s
	} else {
		for _, n := range [...]int64{int64(at - w.newest.at), amount, int64(s.id)} {
			w.later.Write(binary.AppendUvarint(w.later.AvailableBuffer(), uint64(n)))
		}
	}
	w.newest = s
	return w.levels.add(s.id, amount)
}

func (w *window) removeOldest() {
	w.levels.add(w.oldest.id, -w.oldest.amount)
	w.ids.release(w.oldest.id)
	next := func() int64 {
		n, size := binary.Uvarint(w.later.Bytes())
		w.later.Next(size)
		return int64(n)
	}
	if w.count--; w.count > 0 {
		w.oldest = sample{w.oldest.at + time.Duration(next()), next(), int32(next())}
	}
}

// keyIDs gives small numbers to the keys that are in any window, so that the six
// windows need one map between them.
type keyIDs struct {
	byKey map[uint64]int32
	keys  []keyUse // by id
	free  []int32
}

type keyUse struct {
	key     uint64
	samples int
}

func (t *keyIDs) acquire(key uint64) int32 {
	id, known := t.byKey[key]
	if !known {
		if last := len(t.free) - 1; last >= 0 {
			id, t.free = t.free[last], t.free[:last]
		} else {
			id, t.keys = int32(len(t.keys)), append(t.keys, keyUse{})
		}
		t.byKey[key], t.keys[id].key = id, key
	}
	t.keys[id].samples++
	return id
}

func (t *keyIDs) release(id int32) {
	if t.keys[id].samples--; t.keys[id].samples == 0 {
		delete(t.byKey, t.keys[id].key)
		t.free = append(t.free, id)
	}
}

// A levelHeap has a level for every id so far, with the highest on top.
type levelHeap struct {
	levels []int64 // by id
	places []int32 // by id: where it is in ids
	ids    []int32
}

// add returns the new level.
func (h *levelHeap) add(id int32, amount int64) int64 {
	for n := int32(len(h.ids)); n <= id; n++ { // a level of zero belongs at the bottom
		h.levels, h.places, h.ids = append(h.levels, 0), append(h.places, n), append(h.ids, n)
	}
	h.levels[id] += amount
	heap.Fix(h, int(h.places[id]))
	return h.levels[id]
}

func (h *levelHeap) highest() int64 {
	if len(h.ids) == 0 {
		return 0
	}
	return h.levels[h.ids[0]]
}

func (h *levelHeap) Len() int           { return len(h.ids) }
func (h *levelHeap) Less(i, j int) bool { return h.levels[h.ids[i]] > h.levels[h.ids[j]] }

func (h *levelHeap) Swap(i, j int) {
	h.ids[i], h.ids[j] = h.ids[j], h.ids[i]
	h.places[h.ids[i]], h.places[h.ids[j]] = int32(i), int32(j)
}

// Push and Pop complete [heap.Interface]; Fix calls neither.
func (h *levelHeap) Push(any) {}
func (h *levelHeap) Pop() any { return nil }
