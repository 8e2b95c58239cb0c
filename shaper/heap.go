package shaper

import "slices"

// heap is a min-heap. Unlike container/heap it keeps each rank beside its
// value, so that sifting through 100,000 keys touches none of them.
type heap[R ~int64, V any] []ranked[R, V]

type ranked[R ~int64, V any] struct {
	rank  R
	value V
}

// With four children to a node, one cache line holds them all.
const heapArity = 4

func (h *heap[R, V]) push(rank R, value V) {
	if len(*h) == cap(*h) {
		*h = slices.Grow(*h, len(*h)) // append would grow in small steps, and leave far more garbage
	}
	*h = append(*h, ranked[R, V]{})
	s, i := *h, len(*h)-1
	for ; i > 0 && rank < s[(i-1)/heapArity].rank; i = (i - 1) / heapArity {
		s[i] = s[(i-1)/heapArity]
	}
	s[i] = ranked[R, V]{rank, value}
}

func (h *heap[R, V]) pop() ranked[R, V] {
	s, last := *h, len(*h)-1
	top := s[0]
	s[0], s[last] = s[last], ranked[R, V]{}
	if *h = s[:last]; last > 0 {
		h.rerank(s[0].rank)
	}
	return top
}

// rerank gives the top entry a new rank.
func (h *heap[R, V]) rerank(rank R) {
	s, i := *h, 0
	moved := ranked[R, V]{rank, s[0].value}
	for first := 1; first < len(s); first = i*heapArity + 1 {
		least := first
		for child := first + 1; child < min(first+heapArity, len(s)); child++ {
			if s[child].rank < s[least].rank {
				least = child
			}
		}
		if s[least].rank >= rank {
			break
		}
		s[i], i = s[least], least
	}
	s[i] = moved
}
