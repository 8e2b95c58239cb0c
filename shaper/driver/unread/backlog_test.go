package unread_test

import (
	"math/rand/v2"
	"testing"

	"github.com/throttle/throttle/shaper/driver/unread"
)

func TestABacklogNeverOverstatesWhatIsRead(t *testing.T) {
	for seed := range uint64(100) {
		r, alone := rand.New(rand.NewPCG(seed, 0)), seed%4 == 0
		b := unread.Backlog{IsFull: func() bool { return false }}
		var held []bool // for each byte, whether it is ours
		var read, wrote int64
		for range 300 {
			n := r.IntN(20)
			switch step := r.IntN(4); {
			case step == 0 || step == 1 && !alone:
				for range n {
					if held = append(held, step == 0); step == 0 {
						wrote++
					}
				}
			case step == 2:
				for n *= 2; n > 0 && len(held) > 0; n, held = n-1, held[1:] {
					if held[0] {
						read++
					}
				}
			default:
				b.Observe(wrote, int64(len(held)))
				wrote = 0
				if b.Read() > read || (alone || len(held) == 0) && b.Taken() != read {
					t.Fatalf("seed %d: read %d and taken %d, where the reader has %d", seed, b.Read(), b.Taken(), read)
				}
			}
		}
	}
}

func TestOnlyAStoppedReaderIsWaitedForInAnothersBacklog(t *testing.T) {
	for _, c := range []struct {
		name string
		held []int64 // after a write of 10 bytes, and at later looks
		full bool
		want int64
	}{
		{"a stopped reader", []int64{110, 200, 200}, false, 0},
		{"a reader that goes on", []int64{110, 200, 199}, false, 10},
		{"a pipe that is kept full", []int64{110, 110}, true, 10},
		{"a pipe that is mostly ours", []int64{15, 14}, true, 0},
		{"bytes behind ours", []int64{10, 15, 5}, false, 10},
	} {
		b := unread.Backlog{IsFull: func() bool { return c.full }}
		b.Observe(10, c.held[0])
		for _, held := range c.held[1:] {
			b.Observe(0, held)
		}
		if b.Taken() != c.want {
			t.Errorf("%s: taken %d, want %d", c.name, b.Taken(), c.want)
		}
	}
}
