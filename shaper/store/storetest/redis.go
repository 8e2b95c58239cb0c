package storetest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Redis is a real server on loopback, which saves nothing to disk and ends
// with the test.
type Redis struct {
	Addr string

	t       testing.TB
	program string
	args    []string
	process *exec.Cmd
}

// StartRedis starts redis-server with these extra arguments. It skips the test
// if that is not installed.
func StartRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	return start(t, "redis-server", "", args...)
}

// StartValkey is StartRedis for valkey-server.
func StartValkey(t testing.TB) *Redis {
	t.Helper()
	return start(t, "valkey-server", "")
}

func start(t testing.TB, program, config string, args ...string) *Redis {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("needs %s on PATH", program)
	}
	dir, port := t.TempDir(), FreePort(t)
	path := filepath.Join(dir, "server.conf")
	check(t, os.WriteFile(path, []byte(config), 0o600))
	r := &Redis{Addr: "127.0.0.1:" + port, t: t, program: program}
	r.args = append([]string{path, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", dir}, args...)
	t.Cleanup(r.Kill)
	r.Start()
	return r
}

// givenOut holds the ports that FreePort has returned. The kernel may offer one
// again until its server has bound it, and two tests would then share a server.
var givenOut sync.Map

// FreePort returns a TCP port of 127.0.0.1 that no other server of this process has.
func FreePort(t testing.TB) string {
	for {
		free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		check(t, err)
		check(t, free.Close())
		port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
		if _, taken := givenOut.LoadOrStore(port, true); !taken {
			return port
		}
	}
}

// URL returns the address of the limit with this name.
func (r *Redis) URL(name string) string { return "redis://" + r.Addr + "/0?name=" + name }

// Start starts the server again after Kill, empty and on the same port.
func (r *Redis) Start() {
	r.t.Helper()
	process := exec.Command(r.program, r.args...)
	check(r.t, process.Start())
	r.process = process
	await(r.t, r.program+" to start", func() bool {
		conn, err := net.Dial("tcp", r.Addr)
		return err == nil && conn.Close() == nil
	})
}

// Kill ends the server as kill -9 does.
func (r *Redis) Kill() {
	if r.process != nil {
		_ = r.process.Process.Kill()
		_ = r.process.Wait() // it reports the kill
		r.process = nil
	}
}

// Hang has the server accept connections, but answer nothing, for a minute.
func (r *Redis) Hang() { r.Do("CLIENT", "PAUSE", time.Minute.Milliseconds(), "ALL") }

// Do runs a command and returns its reply as text, or fails the test.
func (r *Redis) Do(command ...any) string {
	r.t.Helper()
	client := redis.NewClient(&redis.Options{Addr: r.Addr})
	defer client.Close()
	reply, err := client.Do(r.t.Context(), command...).Result()
	check(r.t, err)
	return fmt.Sprint(reply)
}

func (r *Redis) port() string { return strings.TrimPrefix(r.Addr, "127.0.0.1:") }

// StartCluster starts a cluster of three shards, with no replicas. It needs Redis 7.
// There may be extra arguments for each node.
func StartCluster(t testing.TB, args ...[]string) []*Redis {
	t.Helper()
	const shards, slots = 3, 16384
	if version, err := exec.Command("redis-server", "--version").Output(); err == nil && strings.Contains(string(version), "v=6.") {
		t.Skip("needs Redis 7, to choose the port of the cluster's bus")
	}
	var nodes []*Redis
	for i := range shards {
		bus := FreePort(t)
		own := []string{"--cluster-enabled", "yes", "--cluster-port", bus}
		if i < len(args) {
			own = append(own, args[i]...)
		}
		node := StartRedis(t, own...)
		node.Do("CLUSTER", "ADDSLOTSRANGE", i*slots/shards, (i+1)*slots/shards-1)
		for _, other := range nodes {
			other.Do("CLUSTER", "MEET", "127.0.0.1", node.port(), bus)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		await(t, "the cluster to form", func() bool { return strings.Contains(node.Do("CLUSTER", "INFO"), "cluster_state:ok") })
	}
	return nodes
}

// A Sentinel watches a master that has one replica.
type Sentinel struct {
	Master, Replica, Sentinel *Redis
}

// StartSentinel starts the three servers. Killing the master begins a failover.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Master: StartRedis(t, "--repl-diskless-sync-delay", "0")}
	s.Replica = StartRedis(t, "--replicaof", "127.0.0.1", s.Master.port())
	await(t, "the replica", func() bool { return strings.Contains(s.Replica.Do("INFO", "replication"), "master_link_status:up") })
	config := fmt.Sprintf("sentinel monitor main 127.0.0.1 %s 1\nsentinel down-after-milliseconds main 500\nsentinel failover-timeout main 2000\n", s.Master.port())
	s.Sentinel = start(t, "redis-server", config, "--sentinel")
	await(t, "the Sentinel to know the replica", func() bool {
		return strings.Contains(s.Sentinel.Do("SENTINEL", "REPLICAS", "main"), "master-link-status:ok")
	})
	return s
}

// URL returns the address of the limit with this name.
func (s *Sentinel) URL(name string) string { return s.Sentinel.URL(name) + "&master_name=main" }

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
