package udp

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/throttle/throttle/udp/internal/session"
	"github.com/throttle/throttle/udp/internal/socket"
)

// SenderConfig describes a [Sender]. Only To is required.
type SenderConfig struct {
	// To is the server. A name is looked up again every [DefaultResolveEvery].
	To Addr
	// NoOffload turns off GSO, with which Linux sends many datagrams as one buffer.
	NoOffload bool
	// Notice, unless nil, hears on any goroutine that the server has moved or
	// no longer resolves, or that its refusals begin ([ErrRefused]) or end.
	Notice func(error)
}

// A Sender sends batches of datagrams to one server from one socket, as a relay
// does for each client. It has no limit of its own, and discards replies.
type Sender struct {
	upstream upstream
	sessions *session.Table
	messages []socket.Message

	stopResolving context.CancelFunc
	resolving     sync.WaitGroup
	closeOnce     sync.Once
}

// Dial resolves the server's name, within ctx, and returns a Sender, which must be closed.
func Dial(ctx context.Context, config SenderConfig) (*Sender, error) {
	if config.To.Port == 0 {
		return nil, errors.New("the address to send to needs a port other than 0")
	}
	if config.Notice == nil {
		config.Notice = func(error) {}
	}
	s := &Sender{upstream: upstream{name: config.To, resolver: net.DefaultResolver}}
	if err := s.upstream.resolve(ctx); err != nil {
		return nil, err
	}
	var err error
	s.sessions, err = session.NewTable(session.Config{Upstream: s.upstream.addr, Notice: config.Notice, Max: 1, Offload: !config.NoOffload})
	if err != nil {
		return nil, err
	}
	ctx, s.stopResolving = context.WithCancel(context.WithoutCancel(ctx))
	s.resolving.Go(func() { s.upstream.follow(ctx, DefaultResolveEvery, config.Notice) })
	return s, nil
}

// Send sends each payload as a datagram, in order, and calls failed for each one
// that the system refuses. It keeps none. One goroutine at a time may call it.
func (s *Sender) Send(payloads [][]byte, failed func(index int, err error)) {
	for _, payload := range payloads {
		s.messages = append(s.messages, socket.Message{Payload: payload})
	}
	s.sessions.Send(s.messages)
	for i := range s.messages {
		if err := s.messages[i].Err; err != nil {
			failed(i, rootCause(err))
		}
	}
	clear(s.messages)
	s.messages = s.messages[:0]
}

// MaxPayload returns the size of the largest datagram that can reach the server.
func (s *Sender) MaxPayload() int {
	// IPv4's 16-bit length counts both headers, and IPv6's only that of UDP.
	const maxLength, ipv4Header, udpHeader = 1<<16 - 1, 20, 8
	if s.upstream.addr().Addr().Is4() {
		return maxLength - ipv4Header - udpHeader
	}
	return maxLength - udpHeader
}

// Refusals is as [Stats.Refusals]. After Close it includes all that had arrived.
func (s *Sender) Refusals() int64 { return s.sessions.Stats().Refusals }

// Close closes the socket. No notice comes afterwards. Its error is always nil.
func (s *Sender) Close() error {
	s.closeOnce.Do(func() {
		s.stopResolving()
		s.resolving.Wait()
		s.sessions.Close()
	})
	return nil
}
