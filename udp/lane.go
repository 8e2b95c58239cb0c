package udp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp/internal/socket"
)

// ErrSend is in the notices about datagrams dropped with [shaper.ReasonSend].
var ErrSend = errors.New("cannot send")

const sendNoticeInterval = 5 * time.Second

// A lane takes datagrams one way: from a socket, through a Shaper, to send.
type lane struct {
	way    Direction
	rules  Rules
	hooks  Hooks
	shaper *shaper.Shaper[Datagram]
	send   func([]socket.Message)

	inbox []Datagram // belongs to the goroutine that reads

	// These belong to the Shaper's Forward and Flush, which run one at a time.
	outbox    []Datagram
	messages  []socket.Message
	noticedAt time.Time
}

func newLane(way Direction, rules Rules, hooks Hooks, send func([]socket.Message)) (*lane, error) {
	l := &lane{way: way, rules: rules, hooks: hooks, send: send}
	if key := rules.Key; key != nil && way == Reply {
		rules.Key = func(scratch []byte, d Datagram) []byte {
			d.From, d.To = d.To, d.From
			return key(scratch, d)
		}
	}
	describe := func(d Datagram) (Datagram, int) { return d, len(d.Payload) }
	s, err := NewShaper(rules, describe, shaper.Hooks[Datagram]{Forward: l.forward, Flush: l.flush, Drop: l.drop, Keep: Datagram.keep})
	if err != nil {
		return nil, err
	}
	l.shaper = s
	return l, nil
}

func (l *lane) receive(d Datagram) { l.inbox = append(l.inbox, d) }

func (l *lane) endBatch() {
	l.shaper.HandleBatch(l.inbox)
	l.inbox = l.inbox[:0]
}

func (l *lane) forward(d Datagram) {
	m := socket.Message{Payload: d.Payload, Peer: d.From, Local: d.To}
	if l.way == Reply {
		m.Peer, m.Local = d.To, d.From
	}
	l.outbox, l.messages = append(l.outbox, d), append(l.messages, m)
}

func (l *lane) flush() {
	at := time.Now() // before sending, or a reply could be stamped ahead of its request
	l.send(l.messages)
	for i := range l.outbox {
		d := &l.outbox[i]
		if err := l.messages[i].Err; err != nil {
			l.lose(at, *d, err)
			continue
		}
		if l.hooks.Forwarded != nil {
			l.hooks.Forwarded(at, l.way, *d)
		}
		d.release()
	}
	clear(l.outbox)
	clear(l.messages)
	l.outbox, l.messages = l.outbox[:0], l.messages[:0]
}

func (l *lane) lose(at time.Time, d Datagram, err error) {
	if at.Sub(l.noticedAt) >= sendNoticeInterval {
		l.noticedAt = at
		what := "from " + d.From.String() + " upstream"
		if l.way == Reply {
			what = "back to " + d.To.String()
		}
		l.hooks.Notice(fmt.Errorf("%w %d bytes %s: %w", ErrSend, len(d.Payload), what, rootCause(err)))
	}
	l.shaper.Lost(l.rules.Cost(len(d.Payload)), shaper.ReasonSend)
	l.drop(d, shaper.ReasonSend)
}

func (l *lane) drop(d Datagram, why shaper.Reason) {
	if l.hooks.Dropped != nil {
		l.hooks.Dropped(time.Now(), l.way, d, why)
	}
	d.release()
}

// close drops what is queued, and waits for any send that is under way.
func (l *lane) close() {
	l.shaper.Close()
	_ = l.shaper.Drain(context.Background()) // fails only with its context
}
