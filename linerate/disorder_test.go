package linerate_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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

// dropByTime runs sources at the limit of modelOutput. The clock stands still while they are read.
func dropByTime(t *testing.T, config linerate.Config, sources ...io.Reader) (output string, err error) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		config.Shaping.Limits, config.Drop, config.Time = at("3/30s").Limits, true, secondsAfterKey
		err = must(linerate.New(&out, config)).RunAll(t.Context(), func(yield func(io.Reader, error) bool) {
			for i := 0; i < len(sources) && yield(sources[i], nil); {
				i++
			}
		})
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

func TestJoinedLogsMatchTheModelOrStop(t *testing.T) {
	const stop = "line 2001: the times go back from"
	for _, c := range []struct {
		name          string
		first, second []entry
		keyed         bool
		err           string
	}{
		{"oldest first", hostLog("a", 0, 2000), hostLog("a", 2000, 2000), false, ""},
		{"a small overlap", hostLog("a", 0, 2000), hostLog("a", 1970, 2000), false, ""},
		{"newest first", hostLog("a", 9000, 2000), hostLog("a", 0, 2000), false, stop},
		{"newest first, with keys", hostLog("a", 9000, 2000), hostLog("a", 0, 2000), true, stop},
		{"the same times", hostLog("a", 0, 2000), hostLog("b", 70, 2000), false, stop},
		{"the same times, told apart by a key", hostLog("a", 0, 2000), hostLog("b", 70, 2000), true, ""},
	} {
		var config linerate.Config
		if c.keyed {
			config.Key = firstField
		}
		first, second := textOf(c.first), textOf(c.second)
		for source, sources := range [][]io.Reader{{strings.NewReader(first + second)}, {strings.NewReader(first), strings.NewReader(second)}} {
			out, err := dropByTime(t, config, sources...)
			checkError(t, c.name, err, c.err)
			if joined, ok := errors.AsType[*linerate.JoinedLogsError](err); ok {
				equal(t, c.name+": source", joined.Source, source)
			} else {
				equal(t, c.name, out, modelOutput(append(c.first, c.second...), c.keyed))
			}
		}
	}
}

func TestAClockThatIsSetBackIsNoSecondLog(t *testing.T) {
	long := textOf(hostLog("a", 0, 7200))
	var twoHosts []entry
	for i := range 4000 {
		twoHosts = append(twoHosts, hostLog("a", i, 1)[0], hostLog("b", i-i/2000*90_000, 1)[0])
	}
	for name, sources := range map[string][]string{
		"summer time ends between two files": {long, textOf(hostLog("a", 3600, 2000))},
		"by ten minutes":                     {long + textOf(hostLog("a", 6600, 2000))},
		"soon after the start":               {textOf(hostLog("a", 9000, 200)) + long},
		"while a host starts":                {long + textOf(hostLog("a", -900_000, 500)) + textOf(hostLog("a", 7300, 2000))},
		"on one of two hosts":                {textOf(twoHosts)},
	} {
		var readers []io.Reader
		for _, text := range sources {
			readers = append(readers, strings.NewReader(text))
		}
		_, err := dropByTime(t, linerate.Config{Key: firstField}, readers...)
		checkError(t, name, err, "")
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
	for _, e := range append(hostLog("a", 9000, 1100), hostLog("a", 0, 1100)...) {
		texts = append(texts, e.text+"\n")
	}
	jumps := 0
	_, err := dropByTime(t, linerate.Config{OnTimeJump: func(_, _ time.Time) { jumps++ }}, withGaps(time.Second, texts...))
	checkError(t, "a jump back", err, "")
	equal(t, "jumps", jumps, 1)

	texts = nil
	for i := range 52 {
		texts = append(texts, fmt.Sprintf("a %d%s\n", 110+i/10, strings.Repeat(" ", 1<<20)))
	}
	var late int64
	_, err = dropByTime(t, linerate.Config{OnUnsortedTime: func(at, _ time.Time) { late = at.Unix() }}, withGaps(100*ms, append(texts, "a 100\n")...))
	checkError(t, "a late line", err, "")
	equal(t, "its time", late, 100)
}
