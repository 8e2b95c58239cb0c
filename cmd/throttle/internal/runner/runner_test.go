//go:build unix

package runner

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

// run runs a script of sh for each line of input, and returns its output.
func run(t *testing.T, config Config, limit, script, input string) string {
	t.Helper()
	l, err := shaper.ParseLimit(limit)
	if err != nil {
		t.Fatal(err)
	}
	if config.Command, err = NewCommand([]string{"sh", "-c", script, "sh"}, Syntax{}); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	config.Shaping.Limits = []shaper.Limit{l}
	config.Stdout = &out
	if config.Notice == nil {
		config.Notice = func(format string, args ...any) {
			if strings.Contains(format, "failed") {
				t.Errorf(format, args...)
			}
		}
	}
	r, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	if err := cmp.Or(r.Open(strings.NewReader(input)), r.Run(t.Context())); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestLinesOfOutputNeverMix(t *testing.T) {
	// Each command writes a line in pieces, one longer than any buffer, and one with no end.
	const script = `printf $1; sleep 0.01; echo $1 >&2; head -c 200000 /dev/zero | tr '\0' $1; echo; printf $1`
	var got, want []string
	for line := range strings.SplitSeq(run(t, Config{Jobs: 4, LineBuffer: true}, "unlimited", script, "a\nb\nc\nd\ne\nf\n"), "\n") {
		if line == "" || strings.Trim(line, line[:1]) != "" {
			t.Fatalf("a line is empty or mixed: %.40q", line)
		}
		got = append(got, fmt.Sprint(line[:1], len(line)))
	}
	for _, c := range "abcdef" {
		want = append(want, string(c)+"1", string(c)+"2", string(c)+"200000")
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got lines %v, want %v", got, want)
	}
}

func TestNoMoreThanJobsRunAtOnce(t *testing.T) {
	for _, key := range []func([]byte) []byte{nil, bytes.Clone} {
		t.Chdir(t.TempDir())
		const script = `touch $1; sleep 0.02; ls | wc -l; rm $1`
		counts := strings.Fields(run(t, Config{Jobs: 3, Key: key}, "unlimited", script, "a\nb\nc\nd\ne\nf\ng\nh\ni\n"))
		if len(counts) != 9 || slices.Max(counts) > "3" {
			t.Errorf("commands saw %v running, want nine counts of 3 or less", counts)
		}
	}
}

func TestOutputsStayWholeAndInOrderPastTheSpoolsMemory(t *testing.T) {
	t.Chdir(t.TempDir())
	// The first to start is the last to end.
	const script = `echo $1; head -c 3000000 /dev/zero | tr '\0' $1; test $1 = a && until test -e f; do sleep 0.01; done; echo; touch $1`
	var want string
	for _, c := range "abcdef" {
		want += string(c) + "\n" + strings.Repeat(string(c), 3000000) + "\n"
	}
	if run(t, Config{Jobs: 3, KeepOrder: true}, "unlimited", script, "a\nb\nc\nd\ne\nf\n") != want {
		t.Error("the outputs are mixed, or out of order")
	}
}

func TestTheSpoolUsesItsRoomAgain(t *testing.T) {
	var s spool
	defer s.close()
	const inFile = 3
	for range 2 {
		var chunks []chunk
		for range spoolMemory/len(block{}) + inFile {
			c, err := s.put(new(block)[:])
			if err != nil {
				t.Fatal(err)
			}
			chunks = append(chunks, c)
		}
		s.release(chunks)
	}
	if s.memory != 0 || s.size != inFile*int64(len(block{})) {
		t.Errorf("%d bytes of memory are in use, and the file has %d", s.memory, s.size)
	}
}

func TestOnlyTextIsGivenANewline(t *testing.T) {
	for script, want := range map[string]string{`printf $1`: "a\nb", `printf '\0%s' $1`: "\x00a\x00b"} {
		if got := run(t, Config{Jobs: 2, KeepOrder: true}, "unlimited", script, "a\nb\n"); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestASlowKeyLeavesJobsToTheOthers(t *testing.T) {
	t.Chdir(t.TempDir())
	// The lines of key a end only once b has run, and fail if two of them overlap.
	const script = `case $1 in b) touch b ;; a) mkdir a || exit; until test -e b; do sleep 0.01; done; rmdir a ;; esac`
	config := Config{Jobs: 2, JobsPerKey: 1, Key: bytes.Clone, Timeout: 20 * time.Second}
	run(t, config, "unlimited", script, strings.Repeat("a\n", 100)+"b\n")
}

func TestRetriesTakeTurnsWithNewLines(t *testing.T) {
	config := Config{Jobs: 1, RetryOn: []int{22}, Retries: 5, Notice: func(string, ...any) {}}
	input := "bad\nbad\n" + strings.Repeat("good\n", 60)
	tries := strings.Join(strings.Fields(run(t, config, "1000/s", `echo $1; test $1 = good || exit 22`, input)), " ")
	if strings.Count(tries, "bad") != 12 || strings.Contains(tries, "bad bad bad") || strings.HasSuffix(tries, "bad") {
		t.Errorf("want 12 tries of the bad lines, with good ones between them; got %s", tries)
	}
}

// Load can only make a run longer, so this holds on a busy machine too.
func TestWaitingForAJobEarnsNoBurst(t *testing.T) {
	for _, key := range []func([]byte) []byte{nil, func([]byte) []byte { return []byte("k") }} {
		start := time.Now()
		run(t, Config{Jobs: 1, Key: key}, "20/s", `sleep $1`, "0.5\n0\n0\n0\n0\n0\n0\n0\n")
		const least = 500*time.Millisecond + 6*50*time.Millisecond - 20*time.Millisecond
		if took := time.Since(start); took < least {
			t.Errorf("it took %v, want %v or more", took, least)
		}
	}
}

func TestTheBottleneckIsNamedOnceAndOnlyIfItIsTheJobs(t *testing.T) {
	const gap = 100 * time.Millisecond
	for length, want := range map[time.Duration]int{gap / 2: 0, gap * 9 / 10: 0, gap * 2: 1} {
		var b bottleneck
		got := 0
		for i := range time.Duration(100) {
			now := time.Unix(1, 0).Add(i * max(gap, length))
			if b.started(now, true) {
				got++
			}
			b.ended(now.Add(length))
		}
		if got != want {
			t.Errorf("commands of %v: said %d times, want %d", length, got, want)
		}
	}
}
