package pipeline

import (
	"context"
	"sync"
)

// drainWaiters are the callers of Drain that wait for one stage of a Pipeline to
// empty. The stage's lock guards them.
type drainWaiters struct {
	emptied chan struct{} // nil if there are none
}

// wait takes the lock to ask isEmpty. If that is false, it waits for announceEmpty or ctx.
func (d *drainWaiters) wait(ctx context.Context, lock *sync.Mutex, isEmpty func() bool) error {
	lock.Lock()
	if isEmpty() {
		lock.Unlock()
		return nil
	}
	if d.emptied == nil {
		d.emptied = make(chan struct{})
	}
	emptied := d.emptied
	lock.Unlock()
	select {
	case <-emptied:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *drainWaiters) announceEmpty() {
	if d.emptied != nil {
		close(d.emptied)
		d.emptied = nil
	}
}
