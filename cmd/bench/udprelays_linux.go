package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A udpRelay is a program, and the arguments that make it relay between two loopback ports.
type udpRelay struct {
	program string
	args    func(b *bench, from, to int) ([]string, error)
}

func throttleRelay(flags ...string) udpRelay {
	return udpRelay{"throttle", func(_ *bench, from, to int) ([]string, error) {
		return append([]string{"udp", "--listen", strconv.Itoa(from), "--to", strconv.Itoa(to)}, flags...), nil
	}}
}

// socat runs one way only, which is its fastest.
var socatRelay = udpRelay{"socat", func(_ *bench, from, to int) ([]string, error) {
	return []string{"-u", fmt.Sprintf("UDP4-RECV:%d,bind=127.0.0.1,rcvbuf=4194304", from), fmt.Sprintf("UDP4-SENDTO:127.0.0.1:%d", to)}, nil
}}

const nginxStreamModule = "/usr/lib/nginx/modules/ngx_stream_module.so"

var nginxRelay = udpRelay{"nginx", func(b *bench, from, to int) ([]string, error) {
	config := filepath.Join(b.dir, "nginx.conf")
	return []string{"-e", "stderr", "-p", b.dir, "-c", config}, os.WriteFile(config, fmt.Appendf(nil, `
		load_module %s;
		daemon off;
		master_process off;
		pid nginx.pid;
		worker_rlimit_nofile 4096;
		events { worker_connections 4096; multi_accept on; }
		stream { server { listen 127.0.0.1:%d udp rcvbuf=4m; proxy_pass 127.0.0.1:%d; } }
	`, nginxStreamModule, from, to), 0o600)
}}

func (b *bench) hasNginx() bool {
	if _, err := os.Stat(nginxStreamModule); err != nil {
		b.note("Skipped nginx, whose stream module is not installed.")
		return false
	}
	return b.has("nginx")
}

// cores are two that we may use: the relay has one to itself, and the load the other.
type cores struct{ relay, load int }

// pinLoad keeps the calling goroutine on the load's core until it calls release.
func pinLoad() (c cores, release func(), err error) {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return c, nil, err
	}
	var usable []int
	for cpu := 0; len(usable) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			usable = append(usable, cpu)
		}
	}
	c = cores{relay: usable[0], load: usable[len(usable)-1]}
	one.Set(c.load)
	runtime.LockOSThread()
	return c, func() {
		if unix.SchedSetaffinity(0, &allowed) == nil {
			runtime.UnlockOSThread()
		}
	}, unix.SchedSetaffinity(0, &one)
}

func (b *bench) onCore(core int, program string, args []string) *exec.Cmd {
	return b.command("taskset", append([]string{"-c", strconv.Itoa(core), program}, args...)...)
}

// A udpServer is a running program that listens on a loopback port.
type udpServer struct {
	cmd  *exec.Cmd
	port int
}

// A relayRig is a running relay with a sink at its far end.
type relayRig struct {
	*udpServer
	sink   *udpSink
	client int // a socket that is connected to the relay
}

// measureRelay sets up a relayRig for as long as measure runs.
func (b *bench) measureRelay(r udpRelay, core int, measure func(relayRig) (float64, error)) (float64, error) {
	sink, err := newUDPSink()
	if err != nil {
		return 0, err
	}
	defer sink.close()
	server, err := b.startRelay(r, core, sink.port)
	if err != nil {
		return 0, err
	}
	defer server.stop()
	client, err := dialLoopback(server.port)
	if err != nil {
		return 0, err
	}
	defer unix.Close(client)
	return measure(relayRig{server, sink, client})
}

// startRelay starts a relay on its core, and returns once it listens.
func (b *bench) startRelay(r udpRelay, core, to int) (*udpServer, error) {
	return b.startUDP(core, r.program, nil, func(port int) ([]string, error) { return r.args(b, port, to) })
}

func (b *bench) startUDP(core int, program string, stdout io.Writer, args func(port int) ([]string, error)) (*udpServer, error) {
	placeholder, err := newUDPSink()
	if err != nil {
		return nil, err
	}
	placeholder.close()
	s := &udpServer{port: placeholder.port}
	arguments, err := args(s.port)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	s.cmd = b.onCore(core, program, arguments)
	s.cmd.Stdout = stdout
	s.cmd.Stderr = &stderr
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	for range 100 {
		time.Sleep(50 * time.Millisecond)
		if sockets, _ := os.ReadFile("/proc/net/udp"); bytes.Contains(sockets, fmt.Appendf(nil, ":%04X 00000000:0000", s.port)) {
			return s, nil
		}
	}
	s.stop()
	return nil, fmt.Errorf("%s does not listen on port %d\n%s", program, s.port, &stderr)
}

// perCPUSecond divides what work counts by the processor time that the server spends meanwhile.
func (s *udpServer) perCPUSecond(work func() (int, error)) (float64, error) {
	before, beforeErr := s.cpu()
	count, err := work()
	after, afterErr := s.cpu()
	return float64(count) / (after - before).Seconds(), errors.Join(err, beforeErr, afterErr)
}

// cpu returns the processor time that all the server's threads have used.
func (s *udpServer) cpu() (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^s.cmd.Process.Pid<<3|2), &used) // as clock_getcpuclockid(3) names it
	return time.Duration(used.Nano()), err
}

func (s *udpServer) stop() {
	_ = s.cmd.Process.Kill() // it may have died already
	_ = s.cmd.Wait()
}
