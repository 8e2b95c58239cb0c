package capture

import (
	"cmp"
	"container/list"
	"context"
	"net/netip"

	"github.com/throttle/throttle/udp"
	"github.com/throttle/throttle/udp/internal/socket"
)

// A sender sends payloads to one address, from a socket for each flow. When
// there are too many, or descriptors run out, the longest idle is closed.
type sender struct {
	to     netip.AddrPort
	group  *socket.Group
	stop   context.CancelFunc
	served chan error

	flows  map[flow]*list.Element
	byUse  list.List // of *flowSocket, the idlest first
	writer socket.Writer

	outbox   []Datagram
	messages []socket.Message
	sent     int // how many of the messages
	firstErr error
}

type flow struct{ from, to netip.AddrPort }

type flowSocket struct {
	flow
	*socket.Conn
}

func newSender(to netip.AddrPort, offload bool) (*sender, error) {
	group, err := socket.NewGroup(offload)
	if err != nil {
		return nil, err
	}
	socket.Reserve(udp.DefaultMaxSessions)
	ctx, stop := context.WithCancel(context.Background())
	s := &sender{to: socket.Unmap(to), group: group, stop: stop, served: make(chan error), flows: map[flow]*list.Element{}}
	go func() { s.served <- group.Serve(ctx, func() {}) }()
	return s, nil
}

func (s *sender) add(d Datagram) {
	conn, err := s.socketFor(flow{d.From, d.To})
	if err != nil {
		s.send() // those before it; it is passed over
		s.sent++
	}
	s.outbox, s.messages = append(s.outbox, d), append(s.messages, socket.Message{Conn: conn, Payload: d.Payload, Err: err})
}

func (s *sender) socketFor(f flow) (*socket.Conn, error) {
	if known := s.flows[f]; known != nil {
		s.byUse.MoveToBack(known)
		return known.Value.(*flowSocket).Conn, nil
	}
	if len(s.flows) >= udp.DefaultMaxSessions {
		s.closeIdlest()
	}
	discard := func([]byte, netip.AddrPort, netip.AddrPort) {}
	conn, err := s.group.Dial(s.to, discard)
	if err != nil && len(s.flows) > 0 {
		s.closeIdlest()
		conn, err = s.group.Dial(s.to, discard)
	}
	if err == nil {
		s.flows[f] = s.byUse.PushBack(&flowSocket{f, conn})
	}
	return conn, err
}

func (s *sender) closeIdlest() {
	s.send() // it may have messages waiting
	idlest := s.byUse.Remove(s.byUse.Front()).(*flowSocket)
	delete(s.flows, idlest.flow)
	idlest.Close()
}

func (s *sender) send() {
	s.writer.Send(s.messages[s.sent:])
	s.sent = len(s.messages)
}

// flush sends what was added, and passes what could not be sent to lose.
func (s *sender) flush(sent, lose func(Datagram)) {
	s.send()
	for i := range s.messages {
		if err := s.messages[i].Err; err != nil {
			s.firstErr = cmp.Or(s.firstErr, err)
			lose(s.outbox[i])
		} else {
			sent(s.outbox[i])
		}
	}
	s.outbox, s.messages, s.sent = s.outbox[:0], s.messages[:0], 0
}

// close returns the first error in sending.
func (s *sender) close() error {
	s.stop()
	err := <-s.served
	for len(s.flows) > 0 {
		s.closeIdlest()
	}
	s.group.Close()
	return cmp.Or(s.firstErr, err)
}
