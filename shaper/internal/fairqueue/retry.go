package fairqueue

// PushRetry queues a unit of k just behind the first unit that is not a retry.
// So it waits for one new unit and no longer, and retries cannot keep new
// units out. It is not for a queue with a MaxDelay, which needs them in order of age.
func (q *Queue[T]) PushRetry(k *Key[T], it *Item[T], isRetry func(T) bool, now Instant) {
	if !k.Waiting() {
		q.Push(k, it, now)
		return
	}
	b := k.backlog
	ahead, last := b.head, b.tail
	for ahead != last && isRetry(ahead.Unit) {
		ahead = ahead.next
	}
	q.Push(k, it, now)
	if ahead == last {
		return
	}
	added := b.tail
	added.next = ahead.next
	ahead.next = added
	last.next = nil
	b.tail = last
}
