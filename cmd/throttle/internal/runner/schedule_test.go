package runner

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper/driver"
)

func TestReadingAheadIsBounded(t *testing.T) {
	for _, c := range []struct {
		keyed      bool
		size, most int
	}{{false, 10, readAhead}, {false, 8 << 20, 8}, {true, 1000, driver.QueueMemory / 1000}} {
		synctest.Test(t, func(t *testing.T) {
			s := newSchedule(c.keyed, math.MaxInt)
			text, read := make([]byte, c.size), 0
			go func() {
				for line := (&task{text: text}); read <= c.most && s.reserve(line); line = (&task{text: text}) {
					s.add(line, nil)
					read++
				}
			}()
			synctest.Wait()
			if read > c.most || read < c.most/2 {
				t.Errorf("%+v: %d lines were read", c, read)
			}
			s.stop()
		})
	}
}

func TestKeysAreForgottenAndSlowedOnTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSchedule(true, math.MaxInt)
		for i := range 1000 {
			line := &task{number: int64(i)}
			s.reserve(line)
			s.add(line, fmt.Append(nil, i%100))
		}
		s.endInput()
		start := time.Now()
		s.feed(context.Background(), func(line *task) {
			s.started(line, time.Now())
			if line.number == 0 && line.retries == 0 {
				s.refused(line, 1, true)
				return
			}
			if late := time.Since(start); line.key.name != "0" && late > 0 || line.retries > 0 && late == 0 {
				t.Errorf("line %d started after %v", line.number, late)
			}
			s.succeeded(line)
			s.release(line)
		})
		time.Sleep(2 * paceMemory)
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.keys) != 0 || s.memory != 0 {
			t.Errorf("%d keys and %d bytes are left", len(s.keys), s.memory)
		}
	})
}
