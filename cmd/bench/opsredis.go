package main

import (
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"time"
)

// A redisServer is ours, on loopback, and saves nothing.
type redisServer struct {
	*bench
	port    string
	process *exec.Cmd
}

func (b *bench) startRedis() (*redisServer, error) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	r := &redisServer{bench: b, port: strconv.Itoa(free.Addr().(*net.TCPAddr).Port)}
	if err := free.Close(); err != nil {
		return nil, err
	}
	return r, r.start()
}

func (r *redisServer) start() (err error) {
	r.process = r.command("redis-server", "--bind", "127.0.0.1", "--port", r.port, "--save", "")
	if err := r.process.Start(); err != nil {
		return err
	}
	for range 500 {
		var conn net.Conn
		if conn, err = net.Dial("tcp", "127.0.0.1:"+r.port); err == nil {
			return conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	r.kill()
	return fmt.Errorf("redis-server did not start: %w", err)
}

func (r *redisServer) kill() {
	if r.process.Process != nil {
		_ = r.process.Process.Kill()
		_ = r.process.Wait() // it reports the kill
	}
}

func (r *redisServer) url(name string) string {
	return "redis://127.0.0.1:" + r.port + "/0?name=" + name
}
