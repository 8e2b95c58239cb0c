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
	var rows []*row
	var runs []func()
	for _, rate := range []float64{10e3, 1e6} {
		r := &row{work: "bytes on a TCP connection, for each byte at " + byteRate(rate), unit: lessIsBetter(""), target: atMost(1.2)}
		if !b.wants(r.work) {
			continue
		}
		rows = append(rows, r)
		runs = append(runs, func() { r.ours = b.wireRatio("throttle -r "+byteRate(rate), 3*rate) })
		if b.has("pv") {
			r.peer = "pv"
			runs = append(runs, func() { r.theirs = b.wireRatio(fmt.Sprintf("pv -q -L %.f", rate), 3*rate) })
		}
	}
	together(runs...)
	b.addWanted(rows...)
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
