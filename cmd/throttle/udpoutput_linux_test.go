package main

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// startReceiver runs throttle udp --to - with stdout, which it then closes, and sends it a payload.
func startReceiver(t *testing.T, stdout *os.File, payload string) *exec.Cmd {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	relay := exec.Command("throttle", "udp", "--listen", "0", "--to", "-")
	relay.Stdout = stdout
	stderr, err := relay.StderrPipe()
	check(err)
	check(relay.Start())
	check(stdout.Close())
	timeout := time.AfterFunc(udpTimeout, func() { _ = relay.Process.Kill() })
	t.Cleanup(func() {
		timeout.Stop()
		_ = relay.Process.Kill()
		_ = relay.Wait()
	})
	first, err := bufio.NewReader(stderr).ReadString('\n')
	check(err)
	client, err := net.Dial("udp", strings.TrimSpace(strings.TrimPrefix(first, "listening on ")))
	check(err)
	defer client.Close()
	_, err = client.Write([]byte(payload))
	check(err)
	return relay
}

func TestDatagramsCannotControlATerminal(t *testing.T) {
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Skip("no terminal to be had:", err)
	}
	defer screen.Close()
	startReceiver(t, terminal, "é\x1b[2J\r\x9b")
	got, err := bufio.NewReader(screen).ReadString('\n')
	if want := `é\x1b[2J\r\x9b` + "\r\n"; got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestReceiverEndsWithItsReader(t *testing.T) {
	reader, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	relay := startReceiver(t, stdout, "\x1bonly")
	if got, err := bufio.NewReader(reader).ReadString('\n'); got != "\x1bonly\n" {
		t.Errorf("got %q, %v", got, err)
	}
	reader.Close()
	err = relay.Wait()
	if status, _ := relay.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGPIPE {
		t.Errorf("it ended with %v", err)
	}
}
