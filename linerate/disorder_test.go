package linerate_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func secondsAfterKey(line []byte) (int64, bool) {
	_, rest, _ := bytes.Cut(line, []byte(" "))
	return seconds(rest)
}

// hostLog has a line a second from one host.
func hostLog(host string, from, lines int) (entries []entry) {
	for second := from; second < from+lines; second++ {
		entries = append(entries, entry{fmt.Sprint(host, " ", 1_000_000+second), host, second})
	}
	return entries
}

func textOf(entries []entry) string {
	return logOf(len(entries), func(i int) string { return entries[i].text })
}

// dropByTime runs src at the limit of modelOutput. The clock stands still while it is read.
func dropByTime(t *testing.T, config linerate.Config, src io.Reader) (output string, err error) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		config.Shaping.Limits, config.Drop, config.Time = at("3/30s").Limits, true, secondsAfterKey
		err = must(linerate.New(&out, config)).Run(t.Context(), src)
		output = out.String()
	})
	return output, err
}

func checkError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: error %v, want %q", name, err, want)
	}
}

func TestJoinedLogs(t *testing.T) {
	first := hostLog("a", 9000, 2000)
	for _, c := range []struct {
		name         string
		second, asIf []entry // asIf has the times that the second log is judged by
		keyed        bool
	}{
		{"oldest first", hostLog("a", 11_000, 2000), hostLog("a", 11_000, 2000), false},
		{"a small overlap", hostLog("a", 10_970, 2000), hostLog("a", 10_970, 2000), false},
		{"newest first carries on", hostLog("a", 0, 2000), hostLog("a", 10_999, 2000), false},
		{"and does with keys", hostLog("a", 0, 2000), hostLog("a", 10_999, 2000), true},
		{"the same times, told apart by a key", hostLog("b", 9070, 2000), hostLog("b", 9070, 2000), true},
	} {
		var config linerate.Config
		if c.keyed {
			config.Key = firstField
		}
		for i := range c.asIf {
			c.asIf[i].text = c.second[i].text
		}
		out, err := dropByTime(t, config, strings.NewReader(textOf(first)+textOf(c.second)))
		checkError(t, c.name, err, "")
		equal(t, c.name, out, modelOutput(slices.Concat(first, c.asIf), c.keyed))
	}
}

func TestAKeyTellsSourcesApart(t *testing.T) {
	rare, inTurns := hostLog("a", 0, 2000), []entry{}
	for i := 25; i < len(rare); i += 50 {
		rare[i] = hostLog("b", i-7200, 1)[0]
	}
	for from := 0; from < 3000; from += 300 {
		inTurns = slices.Concat(inTurns, hostLog("a", from, 300), hostLog("b", from, 300))
	}
	for name, entries := range map[string][]entry{"a rare one": rare, "five minutes of each in turn": inTurns} {
		out, err := dropByTime(t, linerate.Config{Key: firstField}, strings.NewReader(textOf(entries)))
		checkError(t, name, err, "")
		equal(t, name, out, modelOutput(entries, true))
	}
}

func TestBulkDisorderBeyondWhatCanBeHeldStops(t *testing.T) {
	line := "a 110" + strings.Repeat(" ", 1<<20) + "\n"
	tooMuch, total := strings.Repeat(line, 52), shaper.Config{Total: at("1/s").Limits}
	const stop = "than can be sorted in memory"
	for _, c := range []struct {
		name, held, last, err string
		config                linerate.Config
	}{
		{name: "all is held", held: line + line, last: "a 100\n"},
		{name: "too much to hold", held: tooMuch, last: "a 100\n", err: stop},
		{name: "another key", held: tooMuch, last: "b 100\n", config: linerate.Config{Key: firstField}},
		{name: "another key under a total", held: tooMuch, last: "b 100\n", config: linerate.Config{Key: firstField, Shaping: total}, err: stop},
	} {
		_, err := dropByTime(t, c.config, strings.NewReader(c.held+strings.Repeat(c.last, 20)))
		checkError(t, c.name, err, c.err)
	}
}

func TestOnlyABacklogIsStoppedByLateLines(t *testing.T) {
	var bursts []string
	for second := range 60 {
		bursts = append(bursts, strings.Repeat(fmt.Sprintf("a %d\na %[1]d\na %d\n", 9000+second, 8000+second), 50))
	}
	for gap, want := range map[time.Duration]string{time.Second: "", 10 * ms: "far out of order"} {
		_, err := dropByTime(t, linerate.Config{}, withGaps(gap, bursts...))
		checkError(t, gap.String(), err, want)
	}
}
