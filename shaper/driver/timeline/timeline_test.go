package timeline

import (
	"cmp"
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
// and returns what comes out. "-" has no time, "K:5" has a key, "flush"
// flushes, and "shared" sets SharedClock.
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
		if word == "flush" {
			s.Flush()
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
		{"late after a flush", "10 flush 5 11", "a@10 b@10 c@11"},
		{"jump back in slow input", "1000 flush 5 flush 6 flush 7", "a@1000 b@1000 jump c@1001 d@1002"},
		{"a few late items earn nothing", "1000 5 6 1003 1004", "jump a@1000 b@1000 c@1001 d@1003 e@1004"},
		{"a sparse log falls back an hour", "3000 0 600 1200 3000 3600", "jump a@3000 b@3000 c@3600 d@4200 e@4200 f@4800"},
		{"a placeholder is no clock", "1000 5 5 1001 5 1002 5 1003 5 1004", "a@1000 b@1000 c@1000 d@1001 e@1001 f@1002 g@1002 h@1003 i@1003 j@1004"},
		{"two clocks", "7200 0 7260 60 7320 120 7380 180 7440", "i: the times go back and forth by about 2h0m0s, as if from two clocks"},
		{"two clocks, the slow one first", "0 7200 60 7260 120 7320 180 7380 240", "i: the times go back and forth by about 2h0m0s, as if from two clocks"},
		{"two clocks in runs", "900 901 0 1 902 903 2 3 904 905 4 5 906 907", "n: the times go back and forth by about 15m1s, as if from two clocks"},
		{"newest first", "900 800 700 600 500 400", "e: the times run backwards"},
		{"beyond 2116", "4000000000", "a: the times are outside the years 1970 to 2115"},
		{"a lasting leap beyond 2116", "1 4000000000 4000000001", "c: the times are outside the years 1970 to 2115"},
		{"keys keep their own clocks", "A:90 B:0 A:91 B:2 B:1", "b@0 e@1 d@2 a@90 c@91"},
		{"sparse keys, the slow one first", "B:0 A:7200 B:120 A:7320 B:240", "a@0 b@7200 c@120 d@7320 e@240"},
		{"a key's untimed item has its time", "A:7200 B:0 A:7201 B:-", "a@7200 b@0 c@7201 d@1"},
		{"a key's stray", "A:1 B:1 A:9000 B:2 A:3", "a@1 b@1 d@2 c@2 e@3"},
		{"a key's last item is far astray", "A:1 B:1 A:9999999 B:2", "a@1 b@1 d@2 c@2"},
		{"all keys jump back", "A:3600 B:3601 A:2 A:3 B:4 C:5", "jump a@3600 b@3601 c@3601 d@3602 e@3603 f@3604"},
		{"keys that return together are no second clock", "A:1000 B:1000 C:1000 A:5 A:6 B:7 C:8 A:1004 B:1005 C:1006 B:1007 C:1008",
			"jump a@1000 b@1000 c@1000 d@1000 e@1001 f@1002 g@1003 h@1004 i@1005 j@1006 k@1007 l@1008"},
		{"keys that each have two clocks", "A:900 B:900 A:0 A:1 B:1 A:902 B:902 A:2 A:3 B:3 A:904 B:904 A:4 A:5 B:5 A:906 B:906",
			"q: the times go back and forth by about 15m0s, as if from two clocks"},
		{"keys that share a limit are aligned", "shared A:7200 B:0 C:9000 A:7201 B:2 C:9002", "a@7200 b@7200 d@7201 e@7202 c@7202 f@7204"},
		{"wild past in slow input", "1000 flush 5 flush 1001", "a@1000 b@1000 c@1001"},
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

func TestSkippingTheClocksOfKeysInStepChangesNothing(t *testing.T) {
	for seed := range uint64(60) {
		var logs [2][]string
		for i := range logs {
			log := func(what ...any) { logs[i] = append(logs[i], fmt.Sprint(what...)) }
			s := NewSorter(time.Minute, func(at time.Time, n int) { log(at.Unix(), n) }, nil)
			s.SharedClock = seed%2 == 0
			s.OnUnsorted = func(late, _ time.Time) { log("unsorted", late.Unix()) }
			_ = s.AddKeyed(nil, time.Time{}, -1)
			for word := range s.inStepKeys.irregular {
				s.inStepKeys.irregular[word] = -uint64(i) // the second run skips no clock
			}
			random, now := rand.New(rand.NewPCG(seed, 5)), int64(base)
			for n := range 600 {
				now += random.Int64N(3)
				at := time.Unix(now-random.Int64N(50), 0)
				switch far := random.Int64N(1000) - 500; random.IntN(150) {
				case 0:
					now += far
				case 1:
					at = time.Unix(now+far, 0)
				case 2:
					at = time.Time{}
				case 3:
					s.Release()
				case 4:
					s.Flush()
				}
				log(s.AddKeyed([]byte{byte(random.IntN(40))}, at, n))
			}
			s.Flush()
		}
		if !slices.Equal(logs[0], logs[1]) {
			t.Errorf("seed %d: the results differ", seed)
		}
	}
}

func TestQueueAgreesWithAStableSort(t *testing.T) {
	type item struct {
		at     int64
		serial int
	}
	random := rand.New(rand.NewPCG(3, 4))
	var q Queue[int]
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
