package storetest

import (
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// A Redis is a real redis-server on loopback, which saves nothing to disk and
// ends with the test.
type Redis struct {
	Addr string

	t       testing.TB
	args    []string
	process *exec.Cmd
}

// StartRedis starts a server with these extra arguments. It skips the test if
// redis-server is not installed.
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Skip("needs redis-server on PATH")
	}
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	addr := free.Addr().(*net.TCPAddr)
	if err := free.Close(); err != nil {
		t.Fatal(err)
	}
	r := &Redis{Addr: addr.String(), t: t}
	r.args = append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(addr.Port), "--save", "", "--dir", t.TempDir()}, args...)
	t.Cleanup(r.Kill)
	r.Start()
	return r
}

// URL returns the address of the limit with this name.
func (r *Redis) URL(name string) string { return "redis://" + r.Addr + "/0?name=" + name }

// Start starts the server again after Kill, empty and on the same port.
func (r *Redis) Start() {
	r.t.Helper()
	process := exec.Command("redis-server", r.args...)
	if err := process.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.process = process
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial("tcp", r.Addr)
		if err == nil {
			_ = conn.Close()
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("redis-server did not start: %v", err)
		}
	}
}

// Kill ends the server as kill -9 does.
func (r *Redis) Kill() {
	if r.process != nil {
		_ = r.process.Process.Kill()
		_ = r.process.Wait() // it reports the kill
		r.process = nil
	}
}
