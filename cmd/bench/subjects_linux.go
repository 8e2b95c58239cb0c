package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A subject starts a process, and the load for it, which lasts until ctx ends.
// Progress returns how many units it has passed, and in how many writes.
type subject func(ctx context.Context) (p *process, progress func() (units, writes int64))

// A feeder writes a filter's input, until the filter or ctx ends.
type feeder func(ctx context.Context, w io.Writer)

func steadyLines(input []byte, perSecond int) feeder {
	return func(ctx context.Context, w io.Writer) {
		lines, buffered := slices.Collect(bytes.Lines(input)), bufio.NewWriterSize(w, 1<<20)
		steadily(ctx, perSecond, func(from, to int) {
			for i := from; i < to; i++ {
				_, _ = buffered.Write(lines[i%len(lines)])
			}
			_ = buffered.Flush() // a filter that has ended is noticed where it is measured
		})
	}
}

// steadily hands out the numbers of the units that have fallen due, each millisecond.
func steadily(ctx context.Context, perSecond int, send func(from, to int)) {
	for sent, began := 0, time.Now(); ctx.Err() == nil; time.Sleep(time.Millisecond) {
		due := int(time.Since(began).Seconds() * float64(perSecond))
		send(sent, due)
		sent = due
	}
}

// filter runs a command between two pipes.
func (b *bench) filter(command string, feed feeder, units func([]byte) int) subject {
	return func(ctx context.Context) (*process, func() (int64, int64)) {
		cmd := b.bash("exec " + command)
		stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
		p := start(cmd)
		go feed(ctx, stdin)
		return p, receive(stdout, units)
	}
}

// receive counts what arrives. It counts reads, which are the sender's writes as
// long as it keeps up, because /proc counts neither splice nor sendmmsg as a write.
func receive(r io.Reader, units func([]byte) int) (progress func() (units, writes int64)) {
	var t tally
	go func() {
		buffer := make([]byte, 4<<20) // more than a pipe holds
		for n, err := r.Read(buffer); err == nil; n, err = r.Read(buffer) {
			t.units.Add(int64(units(buffer[:n])))
			t.writes.Add(1)
		}
	}()
	return t.load
}

// toDatagrams counts what a process sends to a socket.
func toDatagrams(begin func(ctx context.Context, to int) *process) subject {
	return func(ctx context.Context) (*process, func() (int64, int64)) {
		sink := listenUDP()
		context.AfterFunc(ctx, func() { sink.Close() })
		check(sink.SetReadBuffer(4 << 20))
		return begin(ctx, sink.LocalAddr().(*net.UDPAddr).Port), receive(sink, func([]byte) int { return 1 })
	}
}

// busyRelay has some clients take turns to send datagrams of 200 bytes.
func (b *bench) busyRelay(flags string, clients, perSecond int) subject {
	return toDatagrams(func(ctx context.Context, to int) *process {
		server := startUDP(nil, func(port int) *exec.Cmd { return b.bash("exec " + throttleRelay("-q "+flags)(port, to)) })
		conns, payload := make([]net.Conn, clients), make([]byte, 200)
		for i := range conns {
			conns[i] = must(net.Dial("udp", fmt.Sprintf("127.0.0.1:%d", server.port)))
			context.AfterFunc(ctx, func() { conns[i].Close() })
		}
		go steadily(ctx, perSecond, func(from, to int) {
			for i := from; i < to; i++ {
				_, _ = conns[i%clients].Write(payload) // a loss shows in the rate
			}
		})
		return server.process
	})
}

// worker runs one side of a workload in a process of its own, with a server for its connections.
func (b *bench) worker(workload int, peer bool) subject {
	return func(ctx context.Context) (*process, func() (int64, int64)) {
		server := listenTCP()
		context.AfterFunc(ctx, func() { server.Close() })
		go serve(server, workloads[workload].download)
		cmd := b.command(must(os.Executable()))
		cmd.Env = append(cmd.Env, workerVariable+"="+fmt.Sprint(workload, peer, " ", server.Addr()))
		ask, answers := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
		p := start(cmd)
		return p, func() (units, writes int64) {
			fmt.Fprintln(ask)
			if _, err := fmt.Fscanln(answers, &units, &writes); err != nil {
				p.fail(err.Error())
			}
			return units, writes
		}
	}
}

// serve reads all that each connection brings, or writes all that it takes.
func serve(server *net.TCPListener, download bool) {
	for conn, err := server.AcceptTCP(); err == nil; conn, err = server.AcceptTCP() {
		go func() {
			defer conn.Close()
			if download && conn.SetWriteBuffer(128<<10) == nil {
				scene{input: []byte(strings.Repeat("data\n", 10_000))}.feed(conn)
			}
			_, _ = io.Copy(io.Discard, conn) // until the worker is stopped
		}()
	}
}
