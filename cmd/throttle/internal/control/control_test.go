//go:build unix

package control

import (
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T, path string) (stop func()) {
	t.Helper()
	stop, err := Serve(path, func(r Request) (string, error) { return r.Command + " " + strings.Join(r.Args, "|"), nil })
	if err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(stop)
	t.Cleanup(stop)
	return stop
}

func mustAnswer(t *testing.T, path string) {
	t.Helper()
	if reply, err := Call(path, Request{Command: "set", Args: []string{"1 line/s", "2/h"}}); err != nil || reply.Output != "set 1 line/s|2/h" {
		t.Errorf("Call = %+v, %v", reply, err)
	}
}

func TestTheSocketIsPrivateAndGoesAtClose(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"sock", "@sock"} {
		stop := serve(t, path)
		if info, err := os.Lstat(path); err != nil || info.Mode() != fs.ModeSocket|0o600 {
			t.Errorf("Lstat = %v, %v", info, err)
		}
		mustAnswer(t, path)
		stop()
		if _, err := os.Lstat(path); !os.IsNotExist(err) {
			t.Errorf("after Close: %v", err)
		}
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	dead, err := net.ListenUnix("unix", &net.UnixAddr{Name: "sock"})
	if err != nil {
		t.Fatal(err)
	}
	dead.SetUnlinkOnClose(false)
	_ = dead.Close()
	serve(t, "sock")

	if err := os.WriteFile("file", []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{"sock": "in use", "file": "not a socket", "no/dir": "no such file", strings.Repeat("x", 200): "too long"} {
		if _, err := Serve(path, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Serve(%.10s) = %v, want %q", path, err, want)
		}
	}
	mustAnswer(t, "sock")
	if text, _ := os.ReadFile("file"); string(text) != "mine" {
		t.Errorf("the file now holds %q", text)
	}
}

func TestCloseSparesASuccessor(t *testing.T) {
	t.Chdir(t.TempDir())
	stopOld := serve(t, "sock")
	if err := os.Remove("sock"); err != nil {
		t.Fatal(err)
	}
	serve(t, "sock")
	stopOld()
	mustAnswer(t, "sock")
}

func TestSilentAndConfusedClientsHoldUpNobody(t *testing.T) {
	t.Chdir(t.TempDir())
	serve(t, "sock")
	for _, text := range []string{"", "status\n"} {
		conn, err := net.Dial("unix", "sock")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		if _, err := conn.Write([]byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	mustAnswer(t, "sock")
}
