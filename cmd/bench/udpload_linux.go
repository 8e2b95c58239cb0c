package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A udpLoad is a kind of traffic. Its clients take turns.
type udpLoad struct {
	clients int
	train   int                  // datagrams in each send, which above 1 takes GSO
	size    func(*rand.Rand) int // of each datagram in a send
}

func fixedSize(*rand.Rand) int   { return 1200 }
func mixedSize(r *rand.Rand) int { return 64 + r.IntN(1337) }

// inFlight is how far sending may run ahead of delivery. It fits the sockets'
// buffers, so the relay is not judged on datagrams that the kernel threw away.
const inFlight = 1024

// offer sends to a port as fast as it can for a second, and returns how many
// datagrams reached the sink.
func (l udpLoad) offer(port int, sink countingSink) (delivered float64) {
	clients := make([]int, l.clients)
	for i := range clients {
		clients[i] = dialLoopback(port)
		defer unix.Close(clients[i])
	}
	random := rand.New(rand.NewPCG(1, 2))
	payload := bytes.Repeat(newline, 1<<16) // so that each datagram is a whole line
	ahead := 0
	for turn, began := 0, time.Now(); time.Since(began) < time.Second; {
		for burst := 0; burst < 32 && ahead < inFlight; burst, turn, ahead = burst+l.train, turn+1, ahead+l.train {
			check(l.send(clients[turn%len(clients)], payload, l.size(random)))
		}
		if ahead >= inFlight && !awaitInput(sink, 20*time.Millisecond) {
			ahead = 0 // lost
		}
		arrived := sink.drain()
		delivered, ahead = delivered+float64(arrived), ahead-arrived
	}
	for awaitInput(sink, 20*time.Millisecond) {
		delivered += float64(sink.drain())
	}
	return delivered
}

func (l udpLoad) send(fd int, payload []byte, size int) (err error) {
	if l.train == 1 {
		_, err = unix.Write(fd, payload[:size])
		return err
	}
	segment := make([]byte, unix.CmsgSpace(2))
	head := (*unix.Cmsghdr)(unsafe.Pointer(&segment[0]))
	head.Level, head.Type = unix.IPPROTO_UDP, unix.UDP_SEGMENT
	head.SetLen(unix.CmsgLen(2))
	binary.NativeEndian.PutUint16(segment[unix.CmsgLen(0):], uint16(size))
	return unix.Sendmsg(fd, payload[:size*l.train], segment, nil, 0)
}

var loopback = [4]byte{127, 0, 0, 1}

func dialLoopback(port int) (fd int) {
	fd = must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	check(unix.Connect(fd, &unix.SockaddrInet4{Addr: loopback, Port: port}))
	return fd
}

// A countingSink is where a relay delivers to.
type countingSink interface {
	descriptor() int
	// drain reads what is there, and returns the number of datagrams.
	drain() int
}

// A udpSink is a plain socket, without GRO, at the far end of a relay.
type udpSink struct {
	fd, port int
	buffer   [2048]byte
	control  []byte // for a time stamp
}

func newUDPSink() *udpSink {
	fd := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0))
	check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20))
	check(unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}))
	return &udpSink{fd: fd, port: must(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port}
}

func (s *udpSink) close() { unix.Close(s.fd) }

func (s *udpSink) descriptor() int { return s.fd }

// awaitInput reports whether there is something to read, or comes in time.
func awaitInput(s countingSink, timeout time.Duration) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(s.descriptor()), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

func (s *udpSink) drain() (datagrams int) {
	for ; ; datagrams++ {
		if _, err := unix.Read(s.fd, s.buffer[:]); err != nil {
			return datagrams
		}
	}
}

func (s *udpSink) askForTimes() {
	s.control = make([]byte, unix.CmsgSpace(int(unsafe.Sizeof(unix.Timespec{}))))
	check(unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1))
}

// readTimed reads a datagram into the buffer, if one is there, and returns when it came, in Unix time.
func (s *udpSink) readTimed() (arrived time.Duration, ok bool) {
	// unix.Recvmsg allocates, and the collector would then run on the relay's core.
	data := unix.Iovec{Base: &s.buffer[0]}
	data.SetLen(len(s.buffer))
	message := unix.Msghdr{Iov: &data, Iovlen: 1, Control: &s.control[0]}
	message.SetControllen(len(s.control))
	if _, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), 0); errno != 0 {
		return 0, false
	}
	return time.Duration((*unix.Timespec)(unsafe.Pointer(&s.control[unix.CmsgLen(0)])).Nano()), true
}

// A pipeSink counts lines of one size.
type pipeSink struct {
	fd, lineSize int
	bytes        int // of a line that is not yet whole
	buffer       [64 << 10]byte
}

func (s *pipeSink) descriptor() int { return s.fd }

func (s *pipeSink) drain() (lines int) {
	for {
		n, _ := unix.Read(s.fd, s.buffer[:]) // fails when the pipe is empty
		if n <= 0 {
			lines = s.bytes / s.lineSize
			s.bytes %= s.lineSize
			return lines
		}
		s.bytes += n
	}
}
