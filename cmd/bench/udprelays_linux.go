package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A udpBench gives the relay one core to itself, and the load the other.
type udpBench struct {
	*bench
	relayCore, loadCore int
}

// udpSuite keeps the suite's goroutine on the load's core.
func udpSuite(about string, run func(udpBench)) suite {
	return suite{about: about, run: func(b *bench) {
		if !b.has("taskset") {
			return
		}
		var allowed, one unix.CPUSet
		check(unix.SchedGetaffinity(0, &allowed))
		var usable []int
		for cpu := 0; len(usable) < allowed.Count(); cpu++ {
			if allowed.IsSet(cpu) {
				usable = append(usable, cpu)
			}
		}
		u := udpBench{b, usable[0], usable[len(usable)-1]}
		one.Set(u.loadCore)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		check(unix.SchedSetaffinity(0, &one))
		defer func() { check(unix.SchedSetaffinity(0, &allowed)) }()
		run(u)
	}}
}

func (b udpBench) onCore(core int, command string) *exec.Cmd {
	return b.bash(fmt.Sprintf("exec taskset -c %d %s", core, command))
}

// A relay returns the command that passes datagrams between two loopback ports.
type relay func(from, to int) string

// unreached is a real limit, so every datagram is judged, that no load comes near.
const unreached = "--rate 1000000000/s "

func throttleRelay(flags string) relay {
	return func(from, to int) string { return fmt.Sprintf("throttle udp --listen %d --to %d %s", from, to, flags) }
}

// socatRelay runs one way only, which is its fastest.
func socatRelay(from, to int) string {
	return fmt.Sprintf("socat -u UDP4-RECV:%d,bind=127.0.0.1,rcvbuf=4194304 UDP4-SENDTO:127.0.0.1:%d", from, to)
}

const nginxStreamModule = "/usr/lib/nginx/modules/ngx_stream_module.so"

func (b udpBench) nginxRelay(from, to int) string {
	return "nginx -e stderr -p . -c " + b.write("nginx.conf", fmt.Appendf(nil, `
		load_module %s;
		daemon off;
		master_process off;
		pid nginx.pid;
		worker_rlimit_nofile 4096;
		events { worker_connections 4096; multi_accept on; }
		stream { server { listen 127.0.0.1:%d udp rcvbuf=4m; proxy_pass 127.0.0.1:%d; } }
	`, nginxStreamModule, from, to))
}

// nginx returns its side of a comparison, or none if it is not installed.
func (b udpBench) nginx(measure func(relay) func() float64) []side {
	if _, err := os.Stat(nginxStreamModule); err != nil || !b.has("nginx") {
		b.note("Skipped nginx, which needs its stream module.")
		return nil
	}
	return []side{{"nginx", measure(b.nginxRelay)}}
}

// A udpServer is a running program that listens on a loopback port.
type udpServer struct {
	*process
	port int
}

// startUDP returns once the command listens on the free port that it is handed.
func startUDP(stdout io.Writer, command func(port int) *exec.Cmd) udpServer {
	free := newUDPSink()
	free.close()
	cmd := command(free.port)
	cmd.Stdout = stdout
	s := udpServer{start(cmd), free.port}
	s.await(func() bool {
		return bytes.Contains(must(os.ReadFile("/proc/net/udp")), fmt.Appendf(nil, ":%04X 00000000:0000", s.port))
	})
	time.Sleep(50 * time.Millisecond) // for the rest of its start-up
	return s
}

func (b udpBench) startRelay(r relay, to int, stdout io.Writer) udpServer {
	return startUDP(stdout, func(port int) *exec.Cmd { return b.onCore(b.relayCore, r(port, to)) })
}

// toSink returns a measurement that has a fresh relay, with a plain socket at its far end.
func (b udpBench) toSink(r relay, measure func(udpServer, *udpSink) float64) func() float64 {
	return func() float64 {
		sink := newUDPSink()
		defer sink.close()
		server := b.startRelay(r, sink.port, nil)
		defer server.stop()
		return measure(server, sink)
	}
}

// perCPUSecond divides what work counts by the processor time that the server spends meanwhile.
func (s udpServer) perCPUSecond(work func() float64) float64 {
	before := s.cpu()
	count := work()
	return count / (s.cpu() - before).Seconds()
}
