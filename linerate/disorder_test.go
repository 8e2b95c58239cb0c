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

func TestARareSecondSourceIsNotDroppedWhole(t *testing.T) {
	entries := hostLog("a", 0, 2000)
	for i := 25; i < len(entries); i += 50 {
		entries[i] = hostLog("b", i-7200, 1)[0]
	}
	_, err := dropByTime(t, linerate.Config{}, strings.NewReader(textOf(entries)))
	checkError(t, "no key", err, "line 477: the times go back and forth by about 1h59m59s")
	out, err := dropByTime(t, linerate.Config{Key: firstField}, strings.NewReader(textOf(entries)))
	checkError(t, "keys", err, "")
	equal(t, "output", out, modelOutput(entries, true))
}

func TestAFewSlowRequestsAreNoSecondSource(t *testing.T) {
	entries := hostLog("a", 0, 15_000)
	for i := 25; i < len(entries); i += 1200 {
		entries[i] = hostLog("a", i-300, 1)[0]
	}
	_, err := dropByTime(t, linerate.Config{}, strings.NewReader(textOf(entries)))
	checkError(t, "strays", err, "")
}

func TestDisorderBeyondWhatCanBeHeldStops(t *testing.T) {
	line := "a 110" + strings.Repeat(" ", 1<<20) + "\n"
	tooMuch, total := strings.Repeat(line, 52), shaper.Config{Total: at("1/s").Limits}
	const stop = "line 53: the time 1970-01-01T00:01:40Z is too far out of order"
	for _, c := range []struct {
		name, held, last, err string
		config                linerate.Config
	}{
		{name: "all is held", held: line + line, last: "a 100"},
		{name: "in order", held: tooMuch, last: "a 110"},
		{name: "too much to hold", held: tooMuch, last: "a 100", err: stop},
		{name: "another key", held: tooMuch, last: "b 100", config: linerate.Config{Key: firstField}},
		{name: "another key under a total", held: tooMuch, last: "b 100", config: linerate.Config{Key: firstField, Shaping: total}, err: stop},
	} {
		_, err := dropByTime(t, c.config, strings.NewReader(c.held+c.last))
		checkError(t, c.name, err, c.err)
	}
}

func TestALiveLogIsNotStoppedByDisorder(t *testing.T) {
	var texts []string
	for i := range 52 {
		texts = append(texts, fmt.Sprintf("a %d%s\n", 110+i/10, strings.Repeat(" ", 1<<20)))
	}
	var late int64
	_, err := dropByTime(t, linerate.Config{OnUnsortedTime: func(at, _ time.Time) { late = at.Unix() }}, withGaps(100*ms, append(texts, "a 100\n")...))
	checkError(t, "a late line", err, "")
	equal(t, "its time", late, 100)
}
