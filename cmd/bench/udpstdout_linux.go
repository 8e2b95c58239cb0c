package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// udpToPipe sets "udp --to -" against socat.
func udpToPipe(b *bench, cores cores) error {
	ours := udpRelay{"throttle", func(_ *bench, from, _ int) ([]string, error) {
		return append([]string{"udp", "--listen", strconv.Itoa(from), "--to", "-"}, unreached...), nil
	}}
	socat := udpRelay{"socat", func(_ *bench, from, _ int) ([]string, error) {
		return []string{"-u", fmt.Sprintf("UDP4-RECV:%d,bind=127.0.0.1,rcvbuf=4194304", from), "STDOUT"}, nil
	}}
	for _, size := range []int{150, 1200} {
		r := row{work: fmt.Sprintf("datagrams of %s bytes to a pipe", figure(float64(size))), unit: moreIsBetter("/CPU s"), target: timesPeer(2)}
		if !b.wants(r.work) || !b.has("socat") {
			continue
		}
		if err := b.raceRelays(r, []udpRelay{ours, socat}, func(relay udpRelay) (float64, error) { return b.pipeEfficiency(relay, cores, size) }); err != nil {
			return err
		}
	}
	return nil
}

// pipeEfficiency returns the datagrams that a program writes to a pipe per second of its CPU time.
func (b *bench) pipeEfficiency(relay udpRelay, cores cores, size int) (float64, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	defer writer.Close()
	server, err := b.startUDP(cores.relay, relay.program, writer, func(port int) ([]string, error) { return relay.args(b, port, 0) })
	if err != nil {
		return 0, err
	}
	defer server.stop()
	sink := &pipeSink{fd: int(reader.Fd()), lineSize: size}
	load := udpLoad{clients: 1, train: 1, size: func(*rand.Rand) int { return size }}
	err = unix.SetNonblock(sink.fd, true)
	perCPUSecond, loadErr := server.perCPUSecond(func() (int, error) { return load.offer(server.port, sink) })
	return perCPUSecond, errors.Join(err, loadErr)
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
