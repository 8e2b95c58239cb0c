package main

import (
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// bytesOnTheWire shows what small writes cost on a network, where each becomes a packet.
func bytesOnTheWire(b *bench) {
	if !b.has("socat") {
		return
	}
	at := func(rate float64) trial {
		r := row{work: "bytes on a TCP connection, for each byte at " + byteRate(rate), unit: lessIsBetter(""), target: atMost(1.2)}
		return b.besidePV(r, "-r "+byteRate(rate), fmt.Sprintf("-L %.f", rate), func(filter string) float64 { return b.wireRatio(filter, 3*rate) })
	}
	b.atOnce(at(10e3), at(1e6))
}

// wireRatio divides the IP bytes of both directions by the payload.
func (b *bench) wireRatio(filter string, size float64) float64 {
	const headers = 20 + 32 // IPv4, and TCP with time stamps
	server := listenTCP()
	defer server.Close()
	check(server.SetDeadline(time.Now().Add(5 * time.Second)))
	sender := start(b.bash(fmt.Sprintf("head -c %.f /dev/zero | %s | socat -u - TCP:%s", size, filter, server.Addr())))
	defer sender.stop()
	conn := must(server.AcceptTCP())
	defer conn.Close()
	payload := float64(must(io.Copy(io.Discard, conn)))
	sender.wait()
	socket := must(conn.File())
	defer socket.Close()
	info := must(unix.GetsockoptTCPInfo(int(socket.Fd()), unix.IPPROTO_TCP, unix.TCP_INFO))
	return (payload + headers*float64(info.Segs_in+info.Segs_out)) / payload
}
