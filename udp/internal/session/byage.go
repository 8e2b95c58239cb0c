package session

import (
	"container/heap"
	"time"
)

// byAge is a heap of sessions that is put in order only when it is asked, so
// that using a session costs one atomic store and no lock.
type byAge []*session

// idlest brings the session that was used longest ago to the top, and returns it.
func (h *byAge) idlest() *session {
	// Bounded, since replies may keep refreshing every session.
	for range len(*h) {
		top := (*h)[0]
		used := time.Duration(top.used.Load())
		if used <= top.sortedAt {
			break
		}
		top.sortedAt = used
		heap.Fix(h, 0)
	}
	return (*h)[0]
}

func (h *byAge) Len() int           { return len(*h) }
func (h *byAge) Less(i, j int) bool { return (*h)[i].sortedAt < (*h)[j].sortedAt }
func (h *byAge) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *byAge) Push(s any)         { *h = append(*h, s.(*session)) }

func (h *byAge) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
