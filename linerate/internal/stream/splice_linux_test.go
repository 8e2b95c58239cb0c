//go:build !portable

package stream

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openSource(t *testing.T, kind string, data []byte) *os.File {
	if kind == "file" {
		path := filepath.Join(t.TempDir(), "input")
		check(t, os.WriteFile(path, data, 0o600))
		file, err := os.Open(path)
		check(t, err)
		return file
	}
	r, w, err := os.Pipe()
	check(t, err)
	go func() {
		_, _ = w.Write(data) // a short write shows in the output
		_ = w.Close()
	}()
	return r
}

// Parts of the window are sent, skipped, or left for after the next read.
func TestSplicingSendsOnlyWhatIsAskedFor(t *testing.T) {
	data := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	for _, kind := range []string{"file", "pipe"} {
		r, w, err := os.Pipe()
		check(t, err)
		got := make(chan []byte)
		go func() {
			all, _ := io.ReadAll(r) // an error shows as missing bytes
			got <- all
		}()
		out, src := NewOutput(w), openSource(t, kind, data)
		check(t, out.Open(t.Context(), func(error) {}))
		in := NewInput(out)
		in.MaySplice = true
		check(t, in.Open(t.Context(), src))

		var want []byte
		random, spliced := rand.New(rand.NewPCG(1, 0)), 0
		for in.Fill(t.Context(), Forever) == nil {
			if in.spliced < in.End {
				spliced++
			}
			for size := int64(0); in.Start+size <= in.End; size = 1 + random.Int64N(40_000) {
				if random.IntN(3) > 0 {
					want = append(want, data[in.Start:in.Start+size]...)
					in.Send(in.Bytes(in.Start, in.Start+size), in.Start)
				}
				in.Start += size
			}
			if in.splicer == nil { // whatever the speed of this machine
				in.splicer = newSplicer(in.file, out.file)
			}
		}
		in.Close()
		check(t, errors.Join(out.Close(), w.Close(), src.Close()))
		if output := <-got; !bytes.Equal(output, want) || spliced == 0 {
			t.Errorf("from a %s: %d bytes came out, and differ from the %d sent; %d reads were spliced", kind, len(output), len(want), spliced)
		}
		check(t, r.Close())
	}
}
