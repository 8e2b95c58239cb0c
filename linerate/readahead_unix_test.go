//go:build unix

package linerate_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/throttle/throttle/linerate"
)

// A fast file is read ahead, which must neither skip nor repeat a byte, also at a stop.
func TestReadingAheadLosesNothing(t *testing.T) {
	var input []byte
	const lines = 4000
	for i := range lines {
		size := 3000 + i%997
		if i%701 == 0 {
			size = 100_000 // too long to carry over from one piece to the next
		}
		input = append(input, strings.Repeat(string(rune('a'+i%26)), size)+"\n"...)
	}
	path := filepath.Join(t.TempDir(), "input")
	equal(t, "error", os.WriteFile(path, input, 0o600), nil)

	for round, stopAt := range []int{1500, 2222, 3333, lines + 1, 2222, 5555, 2*lines + 1} {
		ctx, stop := context.WithCancel(t.Context())
		seen := 0
		key := func(line []byte) []byte {
			if seen++; seen == stopAt {
				stop()
			}
			return line[:1]
		}
		var out, dropped bytes.Buffer
		file := must(os.Open(path))
		config := linerate.Config{Shaping: at("unlimited"), Drop: true, Key: key, Dropped: &dropped}
		if round >= 4 { // event time holds lines, so the next piece is read into the same buffer
			config.Time = func([]byte) (int64, bool) { return int64(seen) * 1e8, true }
		}
		p := must(linerate.New(&out, config))
		_ = p.Run(ctx, file)
		stop()
		if got := bytes.Join([][]byte{out.Bytes(), dropped.Bytes(), must(io.ReadAll(file))}, nil); !bytes.Equal(got, input) {
			t.Errorf("stopped at line %d: %d bytes are accounted for, of %d", stopAt, len(got), len(input))
		}
		file.Close()
	}
}
