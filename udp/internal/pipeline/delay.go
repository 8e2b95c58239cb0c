package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/bytepool"
	"github.com/throttle/throttle/shaper/sleep"
	"github.com/throttle/throttle/udp/internal/link"
	"github.com/throttle/throttle/udp/internal/socket"
)

const (
	// maxCatchUp is how much of a late wake-up is made good. After a longer stall
	// the rest of the schedule moves, or all that is in flight would leave at once.
	maxCatchUp = 10 * time.Millisecond

	// minSleep lets datagrams that are due close together leave in one batch.
	minSleep = 50 * time.Microsecond

	// maxBatch keeps the lock from being held for long.
	maxBatch = 1024

	// streamGrace is how long a stream gets, at the end, to take what waits for it.
	streamGrace = time.Second
)

var errStalled = errors.New("its reader has stalled")

// A delayLine runs a link on the real clock. Its goroutine sends each unit when
// it is due. With no delay, it is the buffer in front of a stream.
type delayLine struct {
	pipeline *Pipeline
	sleeper  sleep.Sleeper
	done     chan struct{} // closed when the goroutine ends
	once     sync.Once
	rejected []Unit // belongs to put

	mu        sync.Mutex
	link      *link.Link[Unit]
	lag       time.Duration // of the link's clock behind the real one
	batch     []Unit        // taken from the link, and not yet reported
	sendStart time.Time     // zero unless batch is being sent
	emptied   chan struct{} // closed when nothing is left, if anybody waits for that
	stopped   bool
	abandoned bool // close has reported batch, as its send did not return
}

func startDelayLine(p *Pipeline) *delayLine {
	l := &delayLine{pipeline: p, link: p.link, sleeper: sleep.New(), done: make(chan struct{})}
	go l.run()
	return l
}

// now reads the link's clock, which stands still during a stall.
func (l *delayLine) now() time.Time {
	now := time.Now().Add(-l.lag)
	if due, ok := l.link.Next(); ok && now.Sub(due) > maxCatchUp {
		l.lag += now.Sub(due) - maxCatchUp
		return due.Add(maxCatchUp)
	}
	return now
}

// put takes over units. It drops those that find the link full or the output stalled.
func (l *delayLine) put(units []Unit) {
	l.mu.Lock()
	if l.isStalled() {
		l.mu.Unlock()
		for _, u := range units {
			l.pipeline.fail(u, errStalled)
		}
		return
	}
	now := l.now()
	before, wasBusy := l.link.Next()
	allowance := l.pipeline.linkAllowance()
	for _, u := range units {
		if memory := bytepool.Size(len(u.Payload)); l.link.HasRoom(memory) && l.link.Memory()+memory <= allowance {
			l.link.Put(now, link.Flow{From: u.From, To: u.To}, memory, u.keep())
		} else {
			l.rejected = append(l.rejected, u)
		}
	}
	l.pipeline.memory.inFlight.Store(l.link.Memory())
	if due, _ := l.link.Next(); !wasBusy || due.Before(before) {
		l.sleeper.Wake()
	}
	l.mu.Unlock()

	for _, u := range l.rejected {
		l.pipeline.lose(u, shaper.ReasonQueue)
	}
	clear(l.rejected)
	l.rejected = l.rejected[:0]
}

// isStalled gives a stream as long to make room as a socket gets.
func (l *delayLine) isStalled() bool {
	return l.pipeline.config.StreamBatch > 0 && !l.sendStart.IsZero() && time.Since(l.sendStart) > socket.SendTimeout
}

func (l *delayLine) run() {
	const untilWoken = 1000 * time.Hour
	defer close(l.done)
	defer l.sleeper.Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.stopped {
		now := l.now()
		if l.takeDue(now); len(l.batch) > 0 {
			l.sendBatch()
			continue
		}
		wait := untilWoken
		if due, ok := l.link.Next(); ok {
			wait = max(due.Sub(now), minSleep)
		} else {
			l.announceEmpty()
		}
		l.mu.Unlock()
		l.sleeper.Sleep(context.Background(), wait)
		l.mu.Lock()
	}
}

// takeDue moves units that are due from the link to the batch.
func (l *delayLine) takeDue(now time.Time) {
	maxBytes := l.pipeline.config.StreamBatch
	for bytes := 0; len(l.batch) < maxBatch; {
		if due, ok := l.link.Next(); !ok || due.After(now) {
			break
		}
		bytes += len(l.link.Peek().Payload) + 1
		if maxBytes > 0 && bytes > maxBytes && len(l.batch) > 0 {
			break
		}
		l.batch = append(l.batch, l.link.Take())
	}
	l.pipeline.memory.inFlight.Store(l.link.Memory())
}

// sendBatch is called with the lock, and gives it up for the hooks.
func (l *delayLine) sendBatch() {
	l.sendStart = time.Now()
	l.mu.Unlock()
	at := l.pipeline.send(l.batch)
	l.mu.Lock()
	l.sendStart = time.Time{}
	if l.abandoned {
		return
	}
	l.mu.Unlock()
	l.pipeline.report(l.batch, at)
	l.mu.Lock()
	clear(l.batch)
	l.batch = l.batch[:0]
}

func (l *delayLine) announceEmpty() {
	if l.emptied != nil {
		close(l.emptied)
		l.emptied = nil
	}
}

func (l *delayLine) drain(ctx context.Context) error {
	l.mu.Lock()
	if l.stopped || l.link.Len() == 0 && len(l.batch) == 0 {
		l.mu.Unlock()
		return nil
	}
	if l.emptied == nil {
		l.emptied = make(chan struct{})
	}
	emptied := l.emptied
	l.mu.Unlock()
	select {
	case <-emptied:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// close ends the goroutine and drops what is left.
func (l *delayLine) close() {
	l.once.Do(func() {
		if !l.pipeline.config.Rules.Link.Delays() {
			ctx, cancel := context.WithTimeout(context.Background(), streamGrace)
			defer cancel()
			_ = l.drain(ctx) // what is left is dropped below
		}
		for _, u := range l.stop() {
			u.pooled = false // the send may still refer to it
			l.pipeline.lose(u, shaper.ReasonClosed)
		}
		for l.link.Len() > 0 {
			l.pipeline.lose(l.takeFirst(), shaper.ReasonClosed)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.announceEmpty()
	})
}

func (l *delayLine) takeFirst() Unit {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.link.Take()
}

// stop waits for the goroutine, unless a stream has stalled it. It then returns
// the batch that was being sent.
func (l *delayLine) stop() (unsent []Unit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.sleeper.Wake()
	for ended := false; !ended; {
		if l.isStalled() {
			l.abandoned = true
			return l.batch
		}
		l.mu.Unlock()
		select {
		case <-l.done:
			ended = true
		case <-time.After(socket.SendTimeout):
		}
		l.mu.Lock()
	}
	return nil
}
