package main

import (
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"
)

func init() {
	suites["udp"] = udpSuite("datagrams that the relay delivers, per second of its CPU time", func(b udpBench) {
		b.toSocket()
		b.toPipe()
	})
}

var perCPUSecond = moreIsBetter("/CPU s")

func (b udpBench) toSocket() {
	for _, c := range []struct {
		work  string
		load  udpLoad
		ratio float64
	}{
		{"1,200-byte trains from a GSO sender", udpLoad{clients: 1, train: 50, size: fixedSize}, 4},
		{"1,200-byte datagrams sent singly", udpLoad{clients: 1, train: 1, size: fixedSize}, 1.3},
		{"mixed sizes, 64 to 1,400 bytes", udpLoad{clients: 1, train: 1, size: mixedSize}, 1},
		{"500 clients", udpLoad{clients: 500, train: 1, size: fixedSize}, 1},
	} {
		efficiency := func(r relay) func() float64 {
			return b.toSink(r, func(s udpServer, sink *udpSink) float64 {
				return s.perCPUSecond(func() float64 { return c.load.offer(s.port, sink) })
			})
		}
		peers := b.nginx(efficiency)
		if c.load.clients == 1 && b.has("socat") { // it cannot tell clients apart
			peers = append(peers, side{"socat", efficiency(socatRelay)})
		}
		b.compare(row{work: c.work, unit: perCPUSecond, target: timesPeer(c.ratio)}, efficiency(throttleRelay(unreached)), peers...)
	}
}

func (b udpBench) toPipe() {
	if !b.has("socat") {
		return
	}
	const size = 150
	efficiency := func(command string) func() float64 {
		return func() float64 {
			reader, writer, err := os.Pipe()
			check(err)
			defer reader.Close()
			defer writer.Close()
			server := b.startRelay(func(from, _ int) string { return fmt.Sprintf(command, from) }, 0, writer)
			defer server.stop()
			sink := &pipeSink{fd: int(reader.Fd()), lineSize: size}
			check(unix.SetNonblock(sink.fd, true))
			load := udpLoad{clients: 1, train: 1, size: func(*rand.Rand) int { return size }}
			return server.perCPUSecond(func() float64 { return load.offer(server.port, sink) })
		}
	}
	b.compare(row{work: "datagrams of 150 bytes to a pipe", unit: perCPUSecond, target: timesPeer(2)},
		efficiency("throttle udp --listen %d --to - "+unreached),
		side{"socat", efficiency("socat -u UDP4-RECV:%d,bind=127.0.0.1,rcvbuf=4194304 STDOUT")})
}
