//go:build !portable

package socket

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A pair is a dialed socket and the listening one that it sends to.
type pair struct {
	t        *testing.T
	from, to *Conn
	reader   *reader
	got      [][]byte
}

// newPair's sender always has offload, and its receiver if gro is set.
func newPair(t *testing.T, loopback string, gro bool) *pair {
	l := &pair{t: t}
	senders, err := NewGroup(true)
	must(t, err)
	t.Cleanup(senders.Close)
	receivers, err := NewGroup(gro)
	must(t, err)
	t.Cleanup(receivers.Close)
	l.to, err = receivers.Listen(netip.AddrPortFrom(netip.MustParseAddr(loopback), 0), func(payload []byte, _, _ netip.AddrPort) {
		l.got = append(l.got, bytes.Clone(payload))
	})
	if err != nil {
		t.Skipf("this machine cannot use %s: %v", loopback, err)
	}
	t.Cleanup(l.to.Close)
	l.from, err = senders.Dial(l.to.local, nil)
	must(t, err)
	t.Cleanup(l.from.Close)
	if l.from.maxSegment == 0 {
		t.Skip("this kernel has no UDP offload")
	}
	l.reader = receivers.reader
	l.reader.setEndBatch(func() {})
	return l
}

func (l *pair) batch(sizes ...int) (batch []Message) {
	for i, size := range sizes {
		batch = append(batch, Message{Conn: l.from, Payload: bytes.Repeat([]byte{byte(i)}, size)})
	}
	return batch
}

// expect reads until all of batch has come that was sent without error.
func (l *pair) expect(batch []Message) {
	l.t.Helper()
	var want [][]byte
	for _, m := range batch {
		if m.Err == nil {
			want = append(want, m.Payload)
		}
	}
	for deadline := time.Now().Add(20 * time.Second); len(l.got) < len(want) && time.Now().Before(deadline); {
		l.reader.round()
	}
	if !slices.EqualFunc(l.got, want, bytes.Equal) {
		l.t.Fatalf("the %d datagrams that came are not the %d that were sent", len(l.got), len(want))
	}
	l.got = nil
}

// pass sends datagrams of these sizes, and checks that all arrive.
func (l *pair) pass(sizes ...int) {
	l.t.Helper()
	batch := l.batch(sizes...)
	new(Writer).Send(batch)
	for _, m := range batch {
		must(l.t, m.Err)
	}
	l.expect(batch)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// intercept puts fail in front of sendmmsg, which goes ahead if that returns zero.
func intercept(t *testing.T, fail func(first *header) unix.Errno) {
	real := sendmmsg
	t.Cleanup(func() { sendmmsg = real })
	sendmmsg = func(fd int, headers []header) (int, unix.Errno) {
		if errno := fail(&headers[0]); errno != 0 {
			return -1, errno
		}
		return real(fd, headers[:1])
	}
}

func TestTrainsKeepTheKernelsRules(t *testing.T) {
	conn := &Conn{dialed: true, maxSegment: maxTrainBytes}
	for _, c := range []struct{ sizes, lengths []int }{
		{[]int{5, 5, 3, 3, 3}, []int{3, 2}}, // a shorter one ends a train
		{[]int{5, 6, 6}, []int{1, 2}},
		{[]int{5, 0, 0, 5}, []int{1, 1, 1, 1}},
		{slices.Repeat([]int{10}, 130), []int{64, 64, 2}},
		{slices.Repeat([]int{1200}, 60), []int{54, 6}},
		{[]int{40000, 25507, 40000, 25508}, []int{2, 1, 1}},
	} {
		var p planner
		p.plan((&pair{from: conn}).batch(c.sizes...), false)
		var lengths []int
		for _, train := range p.trains {
			lengths = append(lengths, train.length)
		}
		if !slices.Equal(lengths, c.lengths) {
			t.Errorf("sizes %v make trains of %v, want %v", c.sizes, lengths, c.lengths)
		}
	}
}

func TestInterleavedDestinationsEachKeepTheirOrder(t *testing.T) {
	pairs := []*pair{newPair(t, "127.0.0.1", true), newPair(t, "127.0.0.1", false), newPair(t, "::1", true)}
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{0, 1, 300, 700, 700, 700, 700, 700, 2000}
	var w Writer
	for range 100 {
		var batch []Message
		for i := range 1 + random.IntN(150) {
			payload := bytes.Repeat([]byte{byte(i)}, sizes[random.IntN(len(sizes))])
			batch = append(batch, Message{Conn: pairs[random.IntN(len(pairs))].from, Payload: payload})
		}
		w.Send(batch)
		for _, m := range batch {
			must(t, m.Err)
		}
		for _, l := range pairs {
			l.expect(slices.DeleteFunc(slices.Clone(batch), func(m Message) bool { return m.Conn != l.from }))
		}
	}
}

func TestRefusedTrainIsSentAgainSingly(t *testing.T) {
	t.Run("EINVAL", func(t *testing.T) {
		l := newPair(t, "127.0.0.1", false)
		must(t, unix.SetsockoptInt(l.from.fd, unix.SOL_SOCKET, unix.SO_NO_CHECK, 1)) // GSO needs checksums
		l.pass(10, 1200, 1200, 1200, 300, 500, 500)
		if l.from.maxSegment != 499 {
			t.Errorf("trains of up to %d bytes are still tried", l.from.maxSegment)
		}
	})
	t.Run("EMSGSIZE", func(t *testing.T) {
		l := newPair(t, "::1", false)
		must(t, unix.SetsockoptInt(l.from.fd, unix.IPPROTO_IPV6, unix.IPV6_MTU, 1280))
		l.pass(10, 1400, 1400, 1400, 300, 500, 500)
		if l.from.maxSegment != 1399 {
			t.Errorf("trains of up to %d bytes are still tried, want all that may fit", l.from.maxSegment)
		}
	})
	t.Run("EIO", func(t *testing.T) {
		l, refused := newPair(t, "127.0.0.1", false), 0
		intercept(t, func(first *header) unix.Errno {
			if first.Controllen == 0 {
				return 0
			}
			refused++
			return unix.EIO
		})
		l.pass(10, 1200, 1200, 1200, 300)
		l.pass(500, 500, 500)
		if refused != 1 {
			t.Errorf("%d trains were tried, want 1", refused)
		}
	})
}

func TestFailureInMidBatchCostsOnlyThatDatagram(t *testing.T) {
	l := newPair(t, "127.0.0.1", false)
	batch := l.batch(10, 20, 65508, 30, 40)
	new(Writer).Send(batch)
	for i, m := range batch {
		if (i == 2) != errors.Is(m.Err, unix.EMSGSIZE) || i != 2 && m.Err != nil {
			t.Errorf("message %d: %v", i, m.Err)
		}
	}
	l.expect(batch)
}

func TestStaleErrorCostsNoDatagram(t *testing.T) {
	l := newPair(t, "127.0.0.1", false)
	group, addr, receive := l.to.group, l.to.local, l.to.receive
	l.to.Close()
	new(Writer).Send(l.batch(10))
	pending := []unix.PollFd{{Fd: int32(l.from.fd)}}
	for pending[0].Revents&unix.POLLERR == 0 {
		_, _ = unix.Poll(pending, 1000) // a signal only means asking again
	}
	returned, err := group.Listen(addr, receive)
	must(t, err)
	defer returned.Close()
	l.pass(20, 20, 30)
}

func TestFullSendBufferIsWaitedForButNotForEver(t *testing.T) {
	l, refusals := newPair(t, "127.0.0.1", false), 0
	intercept(t, func(*header) unix.Errno {
		if refusals == 0 {
			return 0
		}
		refusals--
		return unix.EAGAIN
	})
	refusals = sendAttempts - 1
	l.pass(10, 20)

	refusals = -1
	batch, start := l.batch(10, 20), time.Now()
	new(Writer).Send(batch)
	if waited := time.Since(start); waited < SendTimeout || !errors.Is(batch[0].Err, unix.EAGAIN) || !errors.Is(batch[1].Err, unix.EAGAIN) {
		t.Errorf("after %v: %v and %v", waited, batch[0].Err, batch[1].Err)
	}
}

func TestLongestTrainIsReadWhole(t *testing.T) {
	l := newPair(t, "127.0.0.1", true)
	batch := l.batch(append(slices.Repeat([]int{511}, 127), 100)...)
	var whole []byte
	for _, m := range batch {
		whole = append(whole, m.Payload...)
	}
	must(t, unix.SetsockoptInt(l.from.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 511))
	if _, err := unix.Write(l.from.fd, whole); errors.Is(err, unix.EINVAL) {
		t.Skip("this kernel takes only 64 segments")
	}
	l.expect(batch)
}

func TestOverflowsAreKnownAtOnceAndOutliveTheSocket(t *testing.T) {
	l := newPair(t, "127.0.0.1", false)
	must(t, unix.SetsockoptInt(l.to.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4096))
	client, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(l.to.local))
	must(t, err)
	defer client.Close()
	const sent = 100
	for range sent {
		_, err := client.Write(make([]byte, 1000))
		must(t, err)
	}
	group := l.to.group
	for deadline := time.Now().Add(20 * time.Second); len(l.got)+int(group.Overflows()) != sent && time.Now().Before(deadline); {
		l.reader.round()
	}
	l.to.Close()
	if lost := int(group.Overflows()); lost == 0 || len(l.got)+lost != sent {
		t.Errorf("%d were read and %d overflowed, of %d", len(l.got), lost, sent)
	}
}

func TestListenerAsksForALargeSendBuffer(t *testing.T) {
	l := newPair(t, "127.0.0.1", false)
	listener, err := unix.GetsockoptInt(l.to.fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
	must(t, err)
	must(t, unix.SetsockoptInt(l.from.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, listenerSendBuffer))
	granted, err := unix.GetsockoptInt(l.from.fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
	if err != nil || listener != granted {
		t.Errorf("%d bytes, where %d are to be had, %v", listener, granted, err)
	}
}
