//go:build unix

package linerate_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/throttle/throttle/linerate"
)

var stopRounds = flag.Int("stops", 2, "how often each mode is stopped on each kind of output")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// osPipe is non-blocking, as os.Pipe makes it, or blocking, as a shell does.
func osPipe(t *testing.T, blocking bool) (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	if blocking {
		_, _ = r.Fd(), w.Fd()
	}
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func openInput(t *testing.T, kind string, data []byte) *os.File {
	if kind == "file" {
		path := filepath.Join(t.TempDir(), "in")
		equal(t, "error", os.WriteFile(path, data, 0o600), nil)
		f := must(os.Open(path))
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	r, w := osPipe(t, kind == "pipe")
	go func() {
		_, _ = w.Write(data)
		_ = w.Close()
	}()
	return r
}

// openEnds returns the two ends of a file, a pipe, a socket or a terminal.
func openEnds(t *testing.T, kind string) (reader, out *os.File) {
	switch kind {
	case "file":
		out = must(os.OpenFile(filepath.Join(t.TempDir(), "out"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
		reader = must(os.Open(out.Name()))
	case "socket":
		fds := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0))
		reader, out = os.NewFile(uintptr(fds[0]), "reader"), os.NewFile(uintptr(fds[1]), "socket")
	case "terminal":
		var err error
		if reader, out, err = pty.Open(); err != nil {
			t.Skip("needs a pseudo-terminal:", err)
		}
		must(term.MakeRaw(int(out.Fd())))
	default:
		return osPipe(t, kind == "pipe")
	}
	t.Cleanup(func() { _, _ = reader.Close(), out.Close() })
	return reader, out
}

// openOutput returns a file, and a function that closes it and returns what it got.
func openOutput(t *testing.T, kind string) (*os.File, func() []byte) {
	r, w := openEnds(t, kind)
	if kind == "file" {
		return w, func() []byte {
			_ = w.Close()
			return must(io.ReadAll(r))
		}
	}
	got := make(chan []byte, 1)
	go func() {
		all := bytes.NewBuffer(make([]byte, 0, 16<<20))
		_, _ = all.ReadFrom(r)
		got <- all.Bytes()
	}()
	return w, func() []byte {
		_ = w.Close()
		return <-got
	}
}

func TestEveryByteIsAccountedForOnEveryPath(t *testing.T) {
	kinds := []string{"pipe", "non-blocking pipe", "file"}
	data := messy(1, 5<<20)
	for _, config := range []linerate.Config{
		{Shaping: at("unlimited")},
		{Shaping: at("100GB/s")},
		{Shaping: at("400MB/s")},
		{Shaping: at("2000000/s")},
		{Shaping: at("400MB/s"), Unit: linerate.Lines},
		{Shaping: at("15000/h"), Drop: true},
		{Shaping: at("100MB/s,burst=3MB"), Drop: true},
		{Shaping: at("2000/h"), Drop: true, Key: firstField},
	} {
		for i, from := range kinds {
			for _, to := range []string{kinds[i%2], "file"} {
				var dropped bytes.Buffer
				config.Dropped = &dropped
				out, finish := openOutput(t, to)
				p := must(linerate.New(out, config))
				equal(t, "error", p.Run(t.Context(), openInput(t, from, data)), nil)
				got, stats := finish(), p.Stats()
				if !interleaves(data, got, dropped.Bytes()) || !config.Drop && dropped.Len() > 0 || stats.Forwarded.Bytes != int64(len(got)) {
					t.Errorf("%v from a %s to a %s: %d + %d bytes are not the %d that came", stats.Limits, from, to, len(got), dropped.Len(), len(data))
				}
				if p.Unit() == linerate.Lines {
					equal(t, "lines", stats.Received.Units, int64(bytes.Count(data, []byte("\n"))+1))
				}
			}
		}
	}
}

func TestAClosedOutputEndsAQuietPipe(t *testing.T) {
	in, _ := osPipe(t, true)
	reader, out := osPipe(t, true)
	equal(t, "error", reader.Close(), nil)
	err := linerate.Copy(t.Context(), out, in, at("1/s").Limits...)
	equal(t, "EPIPE", errors.Is(err, syscall.EPIPE), true)
}

func TestDescriptorsStayBlocking(t *testing.T) {
	in, feed := osPipe(t, true)
	reader, out := osPipe(t, true)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- linerate.Copy(ctx, out, in, at("1/s").Limits...) }()
	must(feed.WriteString("a\n"))
	must(io.ReadFull(reader, make([]byte, 2)))
	for _, f := range []*os.File{in, out} {
		_ = must(f.SyscallConn()).Control(func(fd uintptr) {
			equal(t, "O_NONBLOCK", must(unix.FcntlInt(fd, unix.F_GETFL, 0))&unix.O_NONBLOCK, 0)
		})
	}
	cancel()
	equal(t, "error", <-done, context.Canceled)
}

func TestClosingTheOutputEndsTheCopy(t *testing.T) {
	out, finish := openOutput(t, "file")
	closes := readerFunc(func([]byte) (int, error) {
		finish()
		return 0, io.EOF
	})
	p := must(linerate.New(out, linerate.Config{Shaping: at("unlimited")}))
	err := p.Run(t.Context(), io.MultiReader(strings.NewReader("a\n"), closes, strings.NewReader("b\n")))
	equal(t, "closed", errors.Is(err, os.ErrClosed), true)
	equal(t, "forwarded", p.Stats().Forwarded.Units, 1)
}

func TestRewritingAFileLaterChangesNothingThatWasSent(t *testing.T) {
	const size, unread = 16 << 20, 4096
	in := openInput(t, "file", bytes.Repeat([]byte("old\n"), size/4))
	reader, out := osPipe(t, true)
	var reading sync.WaitGroup
	reading.Go(func() { must(io.CopyN(io.Discard, reader, size-unread)) })
	equal(t, "error", linerate.Copy(t.Context(), out, in, at("100GB/s").Limits...), nil)
	reading.Wait()
	rewriter := must(os.OpenFile(in.Name(), os.O_WRONLY, 0))
	must(rewriter.WriteAt(bytes.Repeat([]byte("new\n"), unread/4), size-unread))
	equal(t, "error", errors.Join(rewriter.Close(), out.Close()), nil)
	equal(t, "the end of the output", string(must(io.ReadAll(reader))), strings.Repeat("old\n", unread/4))
}

func TestTwoReadersShareOneInput(t *testing.T) {
	data := bytes.Repeat([]byte("0123456\n"), 2<<20)
	for _, from := range []string{"pipe", "file"} {
		for _, limit := range []string{"100GB/s", "1000000000/s"} {
			in := openInput(t, from, data)
			var got [2]int64
			var both sync.WaitGroup
			for i := range got {
				reader, out := osPipe(t, true)
				both.Go(func() { got[i] = must(io.Copy(io.Discard, reader)) })
				both.Go(func() {
					equal(t, "error", linerate.Copy(t.Context(), out, in, at(limit).Limits...), nil)
					_ = out.Close()
				})
			}
			both.Wait()
			equal(t, limit+" from a "+from, got[0]+got[1], int64(len(data)))
		}
	}
}

func TestARefusedDatagramIsAnError(t *testing.T) {
	closed := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	conn := must(net.DialUDP("udp", nil, closed.LocalAddr().(*net.UDPAddr)))
	out := must(conn.File())
	equal(t, "error", errors.Join(closed.Close(), conn.Close()), nil)
	defer out.Close()
	err := linerate.Copy(t.Context(), out, strings.NewReader(numbered(1000)), at("100/s").Limits...)
	equal(t, "refused", errors.Is(err, syscall.ECONNREFUSED), true)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buf []byte) (int, error) { return f(buf) }
