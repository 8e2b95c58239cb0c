//go:build unix

package stream

import (
	"context"
	"io"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A socket cannot be widened as a pipe can, so Finish has to wait for the reader.
func TestFinishOutlastsTheInterruption(t *testing.T) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	r, w := os.NewFile(uintptr(ends[0]), "r"), os.NewFile(uintptr(ends[1]), "w")
	defer r.Close()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	out := NewOutput(w)
	if err := out.Open(ctx, func(error) {}); err != nil {
		t.Fatal(err)
	}
	defer out.Close()

	written := out.Write(make([]byte, 16<<20))
	time.AfterFunc(10*time.Millisecond, func() { _, _ = io.CopyN(io.Discard, r, int64(written)) })
	if n := out.Finish(make([]byte, 1000)); n != 1000 {
		t.Errorf("finished %d bytes of 1000", n)
	}
}
