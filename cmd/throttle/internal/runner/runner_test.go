//go:build unix

package runner

import (
	"bytes"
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
	if config.Command, err = NewCommand([]string{"sh", "-c", script, "sh"}); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	config.Shaping.Limits = []shaper.Limit{l}
	config.Stdout = &out
	config.OnJobBound = func() {}
	config.OnFirstRetry = func(int64, int) {}
	if config.OnFailure == nil {
		config.OnFailure = func(line int64, err error) { t.Errorf("line %d: %v", line, err) }
	}
	r, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	if err := r.Run(t.Context(), strings.NewReader(input), nil); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestLinesOfOutputNeverMix(t *testing.T) {
	// Each command writes a line in pieces, one longer than any buffer, and one with no end.
	const script = `printf $1; sleep 0.01; echo $1 >&2; head -c 200000 /dev/zero | tr '\0' $1; echo; printf $1`
	var got, want []string
	for line := range strings.SplitSeq(run(t, Config{Jobs: 4}, "unlimited", script, "a\nb\nc\nd\ne\nf\n"), "\n") {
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

// If the two took turns, each refusal would halve the pace, for minutes on end.
func TestTwoLinesThatAlwaysFailLetOthersRun(t *testing.T) {
	config := Config{Jobs: 1, RetryOn: []int{22}, Retries: 5, OnFailure: func(int64, error) {}}
	input := "bad\nbad\n" + strings.Repeat("good\n", 60)
	tries := strings.Join(strings.Fields(run(t, config, "1000/s", `echo $1; test $1 = good || exit 22`, input)), " ")
	if strings.Count(tries, "bad") != 12 || strings.Contains(tries, strings.Repeat("bad ", 6)) {
		t.Errorf("want 12 tries of the bad lines, with good ones between them; got %s", tries)
	}
}

// Twelve halvings that stayed would leave a start in two seconds, and each retry would halve that again.
func TestLinesThatAlwaysFailGiveBackThePace(t *testing.T) {
	for _, key := range []func([]byte) []byte{nil, func([]byte) []byte { return []byte("k") }} {
		config := Config{Jobs: 1, Key: key, RetryOn: []int{22}, Retries: 4, OnFailure: func(int64, error) {}}
		input := strings.Repeat("bad\n"+strings.Repeat("good\n", 6), 12) + strings.Repeat("good\n", 10)
		tries := strings.Fields(run(t, config, "10000/s", `echo $1; test $1 = good || exit 22`, input))
		if len(tries) != 12*5+82 || strings.Count(strings.Join(tries[:94], " "), "bad") <= 12 {
			t.Errorf("want five tries of each bad line, not put off to the end; got %s", tries)
		}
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
