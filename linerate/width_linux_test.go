package linerate_test

import (
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/throttle/throttle/linerate"
)

func pipeSize(pipe *os.File) int { return must(unix.FcntlInt(pipe.Fd(), unix.F_GETPIPE_SZ, 0)) }

func TestAPipeIsWidenedOnlyForSpeed(t *testing.T) {
	p, reader := start(t, "pipe", linerate.Config{Shaping: at("30MB/s")}, zeros{})
	before := pipeSize(reader)
	for p.Stats().Forwarded.Bytes < 4<<20 {
		must(io.CopyN(io.Discard, reader, 1<<16))
		equal(t, "size", pipeSize(reader), before)
	}
}

func TestFewFastPipesStayWideWhenTheyStall(t *testing.T) {
	_, unused := osPipe(t, true)
	wide, buf := 0, make([]byte, 3<<20)
	for range 20 {
		_, reader := start(t, "pipe", linerate.Config{Shaping: at("100GB/s")}, zeros{})
		must(io.ReadFull(reader, buf))
		if pipeSize(reader) > pipeSize(unused) {
			wide++
		}
	}
	if wide > 8 || wide == 0 && widensPipes {
		t.Errorf("%d stalled pipes are wide, want 1 to 8", wide)
	}
}
