package timeline

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const base = 1_700_000_000

// play feeds a script of times in seconds to a Sorter, naming the items a, b, c,
// and returns what comes out. "-" has no time, "K:5" has a key, "idle"
// calls Idle, and "shared" sets SharedClock.
func play(script string) string {
	var out []string
	s := NewSorter(time.Minute, func(at time.Time, name rune) {
		if at.IsZero() {
			out = append(out, string(name))
		} else {
			out = append(out, fmt.Sprintf("%c@%d", name, at.Unix()-base))
		}
	}, func(_, _ time.Time) { out = append(out, "jump") })
	name := 'a'
	for word := range strings.FieldsSeq(script) {
		if word == "idle" {
			s.Idle()
			continue
		}
		if word == "shared" {
			s.SharedClock = true
			continue
		}
		key, stamp, keyed := strings.Cut(word, ":")
		add := s.Add
		if keyed {
			word = stamp
			add = func(at time.Time, name rune) error { return s.AddKeyed([]byte(key), at, name) }
		}
		var at time.Time
		if seconds, err := strconv.ParseInt(word, 10, 64); err == nil {
			at = time.Unix(base+seconds, 0)
		}
		if err := add(at, name); err != nil {
			return fmt.Sprintf("%c: %v", name, err)
		}
		name++
	}
	s.Flush()
	if err := s.Err(); err != nil {
		return err.Error()
	}
	return strings.Join(out, " ")
}

func TestStories(t *testing.T) {
	for _, c := range []struct{ name, script, want string }{
		{"out of order", "30 10 20 10", "b@10 d@10 c@20 a@30"},
		{"untimed", "- 5 - 3 -", "a d@3 e@3 b@5 c@5"},
		{"sparse", "0 1000 2000 3000", "a@0 b@1000 c@2000 d@3000"},
		{"wild future", "1 2 9999999 - 3", "a@1 b@2 c@2 d@2 e@3"},
		{"wild beyond int64 nanoseconds", "1 200000000000 2 -60000000000 3", "a@1 b@1 c@2 d@2 e@3"},
		{"wild past", "1 2 -9999999 3", "a@1 b@2 c@2 d@3"},
		{"wild, then a pause", "1 9999999 500 501", "a@1 b@1 c@500 d@501"},
		{"a pause, then wild", "1 500 -9999999 501", "a@1 b@500 c@500 d@501"},
		{"wild past at the end", "1 2 -9999999", "a@1 b@2 c@2"},
		{"lasting jump back", "1000 1001 5 6 9", "jump a@1000 b@1001 c@1001 d@1002 e@1005"},
		{"late after a flush", "10 idle 5 11", "a@10 b@10 c@11"},
		{"jump back in slow input", "1000 idle 5 idle 6 idle 7 idle 8 idle 9 idle 10", "a@1000 b@1000 c@1000 d@1000 jump e@1003 f@1004 g@1005"},
		{"late items in slow input earn nothing", "1000 idle 700 idle 900 idle 1001", "a@1000 b@1000 c@1000 d@1001"},
		{"a few late items earn nothing", "1000 5 6 1003 1004", "a@1000 b@1000 c@1000 d@1003 e@1004"},
		{"a sparse log falls back an hour", "3000 0 600 1200 1800 2400 3000 3600", "jump a@3000 b@3000 c@3600 d@4200 e@4800 f@5400 g@6000 h@6600"},
		{"a pause after a jump back", "3600 0 1 2 3 4 2400 2401", "jump a@3600 b@3600 c@3601 d@3602 e@3603 f@3604 g@6000 h@6001"},
		{"a return", "3600 0 1 2 3 100 idle 3701 3702", "jump a@3600 b@3600 c@3601 d@3602 e@3603 f@3700 g@3701 h@3702"},
		{"an hour's pause, long after", "3600 0 1 2 3 4 3700 7300", "jump a@3600 b@3600 c@3601 d@3602 e@3603 f@3604 g@7300 h@10900"},
		{"stamped before the jump", "3600 0 1 2 3 4 3590 5", "jump g@3590 a@3600 b@3600 c@3601 d@3602 e@3603 f@3604 h@3605"},
		{"two clocks", "7200 0 7260 60 7320 120 7380 180 7440 240 7500", ErrDisorder.Error() + " (5 of the last 11)"},
		{"two clocks, the slow one first", "0 7200 60 7260 120 7320 180 7380 240 7440 300", ErrDisorder.Error() + " (5 of the last 11)"},
		{"two clocks in runs", "900 901 0 1 902 903 2 3 904 905 4 5 906 907", ErrDisorder.Error() + " (6 of the last 14)"},
		{"newest first", "900 800 700 600 500 400", "the times run backwards (5 of the last 6)"},
		{"beyond 2116", "4000000000", ErrOutOfRange.Error() + " (1 of the last 1)"},
		{"keys keep their own clocks", "A:90 B:0 A:91 B:2 B:1", "a@90 b@0 c@91 e@1 d@2"},
		{"sparse keys, the slow one first", "B:0 A:7200 B:120 A:7320 B:240", "a@0 b@0 c@120 d@120 e@240"},
		{"a rare key's late item keeps its time", "A:0 B:500 B:501 A:200 B:502 A:503", "a@0 b@500 c@501 d@200 e@502 f@503"},
		{"a key's untimed item has its time", "A:7200 B:0 A:7201 B:-", "a@7200 b@0 c@7201 d@1"},
		{"a key's stray", "A:1 B:1 A:9000 B:2 A:3", "a@1 b@1 c@1 d@2 e@3"},
		{"a key's last item is far astray", "A:1 B:1 A:9999999 B:2", "a@1 b@1 c@1 d@2"},
		{"all keys jump back", "A:3600 B:3601 A:2 A:3 B:4 C:5", "jump a@3600 b@3601 c@3601 d@3602 e@3603 f@3604"},
		{"the joined logs of two keys", "A:0 A:900 A:901 A:902 B:1 B:2 B:3", "a@0 b@900 c@901 d@902 e@1 f@2 g@3"},
		{"keys that share a limit are aligned", "shared A:7200 B:0 C:9000 A:7201 B:2 C:9002", "a@7200 b@7200 c@7200 d@7201 e@7202 f@7202"},
		{"keys jump back in slow input", "shared A:3600 A:0 idle A:1 idle A:2 idle A:3 idle B:4", "a@3600 b@3600 c@3601 d@3602 jump e@3603 f@3604"},
		{"a key's late items show no pause", "shared A:1000 A:100 B:1000 B:1001 A:400", "a@1000 b@1000 c@1000 d@1001 e@1001"},
		{"a skewed key does not push the clock", "shared A:1000 B:0 A:1001 B:50 A:945", "e@945 a@1000 b@1000 c@1001 d@1050"},
		{"a key's newest first", "A:900 A:800 A:790 A:700 A:690 A:600 A:590 A:500 A:490", "the times run backwards (7 of the last 9)"},
		{"wild past in slow input", "1000 idle 5 idle 1001", "a@1000 b@1000 c@1001"},
	} {
		if got := play(c.script); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestDisorderWithinTheSlackIsAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var times []int64
	var got, want []int
	s := NewSorter(time.Minute, func(_ time.Time, i int) { got = append(got, i) }, nil)
	for i := range 50_000 {
		times, want = append(times, base+int64(i/20)+random.Int64N(60)), append(want, i)
		if err := s.Add(time.Unix(times[i], 0), i); err != nil || s.Len() > 20*120 {
			t.Fatalf("%d items held, %v", s.Len(), err)
		}
	}
	s.Flush()
	slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(times[a], times[b]) })
	if !slices.Equal(got, want) {
		t.Error("the order differs from a stable sort's")
	}
}

func TestBusyAndRareKeysFallBackTogether(t *testing.T) {
	const hour = 3600
	for seed := range uint64(20) {
		random, wrong, jumps := rand.New(rand.NewPCG(seed, 7)), 0, 0
		s := NewSorter(time.Minute, func(at time.Time, second int64) {
			want := base + second
			if second >= hour {
				want-- // no time passes in the jump
			}
			if at.Unix() != want {
				wrong++
			}
		}, func(_, _ time.Time) { jumps++ })
		s.SharedClock = seed%2 == 0
		for second := range int64(3 * hour) {
			stamp, key := second, strconv.Itoa(random.IntN(1<<random.IntN(12)))
			if second >= hour {
				stamp -= hour
			}
			if hour-1 <= second && second <= hour+1 {
				key = "0"
			}
			if err := s.AddKeyed([]byte(key), time.Unix(base+stamp, 0), second); err != nil {
				t.Fatalf("seed %d, second %d: %v", seed, second, err)
			}
		}
		if s.Flush(); wrong > 0 || jumps != 1 {
			t.Errorf("seed %d: %d wrong times and %d jumps, want 0 and 1", seed, wrong, jumps)
		}
	}
}

// run adds an item for each stamp, in seconds, and returns how far the clock got.
func run(items int, stamp func(i int) int) (seconds int64, err error) {
	s := NewSorter(time.Minute, func(time.Time, int) {}, nil)
	for i := range items {
		if err := s.Add(time.Unix(base+int64(stamp(i)), 0), i); err != nil {
			return 0, err
		}
	}
	s.Flush()
	return s.Latest().Unix() - base, s.Err()
}

func TestOneCountNamesTheCause(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	lateIf := func(late bool, i int) int {
		if late {
			return i/10 - 61 - random.IntN(840)
		}
		return i / 10
	}
	for name, c := range map[string]struct {
		stamp func(i int) int
		want  error
	}{
		"one in six is late":  {func(i int) int { return lateIf(i%6 == 1, i) }, nil},
		"one in four is late": {func(i int) int { return lateIf(i%4 == 1, i) }, ErrDisorder},
		"bursts are late":     {func(i int) int { return lateIf(i%4000/300 == 1, i) }, nil},
		"a block comes late":  {func(i int) int { return i/10 - map[int]int{5: 600}[i/900] }, nil},
		"shuffled":            {func(int) int { return random.IntN(9000) }, ErrDisorder},
		"reversed":            {func(i int) int { return -i }, ErrBackwards},
		"reversed and dense":  {func(i int) int { return -i / 100 }, ErrBackwards},
	} {
		seconds, err := run(20_000, c.stamp)
		if !errors.Is(err, c.want) || err == nil && seconds != 1999 {
			t.Errorf("%s: the clock got to %d, with the error %v; want 1999 or %v", name, seconds, err, c.want)
		}
	}
}

func TestItemsBehindThoseReleasedAreCounted(t *testing.T) {
	s := NewSorter(time.Minute, func(time.Time, int) {}, nil)
	for i := range 100 {
		_ = s.Add(time.Unix(base+int64(i%2*30), 0), i) // too few for an error
		s.Release()
	}
	if err := s.Err(); !errors.Is(err, ErrUnsorted) {
		t.Errorf("got %v", err)
	}
}

func TestQueueAgreesWithAStableSort(t *testing.T) {
	type item struct {
		at     int64
		serial int
	}
	random := rand.New(rand.NewPCG(3, 4))
	var q queue[int]
	var model []item
	for round := range 300 {
		for range random.IntN(100) {
			it := item{int64(round) + random.Int64()>>random.IntN(64) - 5, random.Int()}
			q.Push(it.at, it.serial)
			model = append(model, it)
		}
		slices.SortStableFunc(model, func(a, b item) int { return cmp.Compare(a.at, b.at) })
		for range random.IntN(len(model) + 1) {
			earliest := q.Earliest()
			if at, serial := q.Pop(); (item{at, serial}) != model[0] || at != earliest || q.Len() != len(model)-1 {
				t.Fatalf("round %d: popped %d at %d, want %v", round, serial, at, model[0])
			}
			model = model[1:]
		}
	}
}
