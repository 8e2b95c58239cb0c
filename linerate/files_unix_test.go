//go:build unix

package linerate_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/linerate"
)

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

// openOutput returns a file, and a function that closes it and returns what it got.
func openOutput(t *testing.T, kind string) (*os.File, func() []byte) {
	if kind == "file" {
		f := must(os.OpenFile(filepath.Join(t.TempDir(), "out"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
		return f, func() []byte {
			_ = f.Close()
			return must(os.ReadFile(f.Name()))
		}
	}
	r, w := osPipe(t, kind == "pipe")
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

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buf []byte) (int, error) { return f(buf) }
