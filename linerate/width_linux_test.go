package linerate_test

import (
	"io"
	"os"
	"slices"
	"testing"
	"time"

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
	isWide := func(pipe *os.File) bool { return pipeSize(pipe) > pipeSize(unused) }
	buf := make([]byte, 3<<20)
	var readers []*os.File
	for range 20 {
		_, reader := start(t, "pipe", linerate.Config{Shaping: at("100GB/s")}, zeros{})
		must(io.ReadFull(reader, buf))
		// On a busy machine, it may take a while until a stream counts as fast.
		for deadline := time.Now().Add(time.Minute); widensPipes && readers == nil && !isWide(reader); {
			if must(io.ReadFull(reader, buf)); time.Now().After(deadline) {
				t.Fatal("a fast pipe was never widened")
			}
		}
		readers = append(readers, reader)
	}
	// They are counted together, as one that slows down hands its width on to a later one.
	if wide := len(slices.DeleteFunc(readers, func(r *os.File) bool { return !isWide(r) })); wide > 8 {
		t.Errorf("%d stalled pipes are wide, want at most 8", wide)
	}
}
