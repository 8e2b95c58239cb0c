package linerate_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/throttle/throttle/linerate"
)

func openLineWriter(ctx context.Context, t *testing.T) (w *linerate.LineWriter, reader *os.File, closeWriter func() error) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	w = linerate.NewLineWriter(writer)
	if err := w.Open(ctx, func(error) {}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close() })
	return w, reader, func() error { return errors.Join(w.Close(), writer.Close()) }
}

func TestLineWriterCountsALineAsTakenOnceAllOfItIs(t *testing.T) {
	w, reader, closeWriter := openLineWriter(t.Context(), t)
	if n, err := w.WriteSome([][]byte{[]byte("ab"), nil, []byte("c\n")}); n != 3 || err != nil {
		t.Fatalf("wrote %d: %v", n, err)
	}
	for i, want := range []int64{0, 0, 1, 2, 2, 3} {
		if _, err := reader.Read(make([]byte, 1)); err != nil || w.Taken() != want {
			t.Errorf("after %d bytes, %d lines are taken, want %d: %v", i+1, w.Taken(), want, err)
		}
	}
	if err := closeWriter(); err != nil {
		t.Error(err)
	}
}

func TestInterruptedLineWriterEndsOnAWholeLine(t *testing.T) {
	if !widensPipes {
		t.Skip("needs a pipe that can be widened")
	}
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	w, reader, closeWriter := openLineWriter(ctx, t)
	payload := bytes.Repeat([]byte{'x'}, 50_000)
	const lines = 2 // the second finds the pipe full
	for range lines {
		if n, err := w.WriteSome([][]byte{payload}); n != 1 || err != nil {
			t.Fatalf("wrote %d: %v", n, err)
		}
	}
	if err := closeWriter(); err != nil {
		t.Error(err)
	}
	if got, err := io.ReadAll(reader); len(got) != lines*(len(payload)+1) {
		t.Errorf("%d lines count as written, and the pipe holds %d bytes: %v", lines, len(got), err)
	}
}
