//go:build unix

package main

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// The scripts in testdata/udp have a server at $SERVER, a port on which nothing
// listens at $FREE, and these commands:
//
//	relay FLAG...            start throttle udp, and set $RELAY and $PORT to where it listens
//	send CLIENT PAYLOAD...   send to the relay from the client of that name
//	echo PAYLOAD...          the server gets just these next, and sends each back
//	hear CLIENT PAYLOAD...   the client gets just these next
//	await REGEX              the relay prints a line that matches on stderr
//	signal                   SIGTERM
//	stop                     SIGTERM, after which the relay must exit 0; sets stdout and stderr
func TestUDPScripts(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){"status": expectStatus}
	for name, run := range map[string]func(*udpScript, []string){
		"relay": (*udpScript).start, "send": (*udpScript).send, "echo": (*udpScript).echo,
		"hear": (*udpScript).hear, "await": (*udpScript).await, "signal": (*udpScript).signal, "stop": (*udpScript).stop,
	} {
		commands[name] = func(ts *testscript.TestScript, _ bool, args []string) {
			s := ts.Value("udp").(*udpScript)
			s.TestScript = ts
			run(s, args)
		}
	}
	testscript.Run(t, testscript.Params{Dir: "testdata/udp", Cmds: commands, Setup: setUpUDPScript})
}

const udpTimeout = 20 * time.Second

type udpScript struct {
	*testscript.TestScript
	server  *net.UDPConn
	clients map[string]*net.UDPConn
	relay   *exec.Cmd
	stderr  *bufio.Reader
	stdout  bytes.Buffer
}

func listenOnLoopback() (*net.UDPConn, error) {
	return net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
}

var portsTried atomic.Int32

// freePort returns a new port each time. It is below the ephemeral ones, which the
// system may give to another test at any moment, and apart from another process's.
func freePort() (port int, err error) {
	const first, count, perProcess = 20000, 12000, 100
	for range perProcess {
		port = first + (os.Getpid()*perProcess+int(portsTried.Add(1)))%count
		var trial *net.UDPConn
		if trial, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			return port, trial.Close()
		}
	}
	return 0, err
}

func setUpUDPScript(env *testscript.Env) error {
	server, err := listenOnLoopback()
	if err != nil {
		return err
	}
	env.Defer(func() { server.Close() })
	free, err := freePort()
	if err != nil {
		return err
	}
	env.Values["udp"] = &udpScript{server: server, clients: map[string]*net.UDPConn{}}
	env.Setenv("SERVER", server.LocalAddr().String())
	env.Setenv("FREE", strconv.Itoa(free))
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	return nil
}

func (s *udpScript) start(flags []string) {
	relay := exec.Command("throttle", append([]string{"udp"}, flags...)...)
	relay.Dir, relay.Env = s.MkAbs("."), append(relay.Environ(), "GORACE="+s.Getenv("GORACE"))
	s.stdout.Reset()
	relay.Stdout = &s.stdout
	stderr, err := relay.StderrPipe()
	s.Check(err)
	s.Check(relay.Start())
	s.Defer(func() { _ = relay.Process.Kill() }) // in case the script fails before stop
	s.relay, s.stderr = relay, bufio.NewReader(stderr)

	first, err := s.stderr.ReadString('\n')
	s.Check(err)
	addr, ok := strings.CutPrefix(strings.TrimSpace(first), "listening on ")
	if !ok {
		s.Fatalf("the first line is %q", first)
	}
	s.Setenv("RELAY", addr)
	s.Setenv("PORT", addr[strings.LastIndex(addr, ":")+1:])
}

func (s *udpScript) signal([]string) { s.Check(s.relay.Process.Signal(syscall.SIGTERM)) }

func (s *udpScript) stop([]string) {
	s.signal(nil)
	_, err := io.Copy(s.Stderr(), s.stderr)
	s.Check(err)
	s.Check(s.relay.Wait())
	_, err = s.stdout.WriteTo(s.Stdout())
	s.Check(err)
}

func (s *udpScript) await(args []string) {
	defer time.AfterFunc(udpTimeout, func() { _ = s.relay.Process.Kill() }).Stop() // ends the read
	for want := regexp.MustCompile(args[0]); ; {
		line, err := s.stderr.ReadString('\n')
		s.Check(err)
		if want.MatchString(line) {
			return
		}
	}
}

func (s *udpScript) client(name string) *net.UDPConn {
	if s.clients[name] == nil {
		conn, err := listenOnLoopback()
		s.Check(err)
		s.Defer(func() { conn.Close() })
		s.clients[name] = conn
	}
	return s.clients[name]
}

func (s *udpScript) send(args []string) {
	for _, payload := range args[1:] {
		_, err := s.client(args[0]).WriteToUDPAddrPort([]byte(payload), netip.MustParseAddrPort(s.Getenv("RELAY")))
		s.Check(err)
	}
}

func (s *udpScript) echo(payloads []string) {
	for _, payload := range payloads {
		_, err := s.server.WriteToUDPAddrPort([]byte(payload), s.expect(s.server, payload))
		s.Check(err)
	}
}

func (s *udpScript) hear(args []string) {
	for _, payload := range args[1:] {
		s.expect(s.client(args[0]), payload)
	}
}

func (s *udpScript) expect(conn *net.UDPConn, want string) (from netip.AddrPort) {
	s.Check(conn.SetReadDeadline(time.Now().Add(udpTimeout)))
	got := make([]byte, 1<<16)
	n, from, err := conn.ReadFromUDPAddrPort(got)
	s.Check(err)
	if string(got[:n]) != want {
		s.Fatalf("got %q, want %q", got[:n], want)
	}
	return from
}
