package linerate_test

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func seconds(line []byte) (int64, bool) {
	n, err := strconv.ParseInt(string(bytes.TrimSpace(line)), 10, 64)
	return n * 1e9, err == nil
}

func TestEventTime(t *testing.T) {
	for _, c := range []struct{ name, limit, input, want string }{
		{"a backlog is judged by when it happened", "1/s", "1 2 2 3 9", "1 2 3 9"},
		{"disorder costs nothing", "1/s", "5 3 4 1 2", "5 3 4 1 2"},
		{"the earlier line wins", "1/10s", "5 3 20", "3 20"},
		{"a title is free, and later text takes the last time", "1/s", "title 1 text 2", "title 1 2"},
		{"a blank line follows the one before", "1/s", "1  1  2", "1  2"},
		{"a wild time is tamed", "2/s", "1000 999999 1001 1002 1003", "1000 999999 1001 1002 1003"},
		{"a lasting jump back refills nothing", "1/min", "9000 9001 10 11 80", "9000 80"},
		{"a queue waits in event time", "1/s,leaky", "1 1 1 5", "1 1 5"},
	} {
		input := strings.ReplaceAll(c.input, " ", "\n") + "\n"
		var dropped bytes.Buffer
		out := shape(t, linerate.Config{Shaping: at(c.limit), Drop: true, Time: seconds, Dropped: &dropped}, strings.NewReader(input))
		equal(t, c.name, strings.ReplaceAll(out.String(), "\n", " "), c.want+" ")
		equal(t, c.name+": bytes accounted for", len(out.String())+dropped.Len(), len(input))
	}
}

func TestEventTimeWithDropsFromTheQueue(t *testing.T) {
	config := linerate.Config{Shaping: at("1/10s"), Drop: true, Time: seconds}
	config.Shaping.Policy = shaper.Oldest
	equal(t, "output", shape(t, config, strings.NewReader("1\n2\n3\n40\n41\n")).String(), "1\n3\n40\n41\n")
}

func TestHeldLinesAreJudgedInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := shape(t, linerate.Config{Shaping: at("1/s"), Drop: true, Time: seconds}, withGaps(time.Hour, "2\n1\n", "3\n"))
		equal(t, "writes", out.log(), "200ms:2|1| 1h0m0s:3|")
	})
}

func TestALongLogInEventTime(t *testing.T) {
	input := numbered(200_000)
	out := shape(t, linerate.Config{Shaping: at("1/2s"), Drop: true, Time: seconds}, strings.NewReader(input))
	equal(t, "lines", strings.Count(out.String(), "\n"), 100_000)
	equal(t, "end", strings.HasSuffix(out.String(), "\n199996\n199998\n"), true)
}

func TestNoTimesIsAnError(t *testing.T) {
	for input, want := range map[string]bool{"": false, "\n": false, "text\n": true, strings.Repeat("text\n", 1000) + "1\n": true} {
		err := must(linerate.New(io.Discard, linerate.Config{Shaping: at("1/s"), Drop: true, Time: seconds})).Run(t.Context(), strings.NewReader(input))
		equal(t, "ErrNoTimes", errors.Is(err, linerate.ErrNoTimes), want)
	}
}

func TestAQueueRunsOnInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("2/s"), Drop: true, Time: seconds}
		config.Shaping.Policy = shaper.Oldest
		equal(t, "writes", shape(t, config, withGaps(time.Hour, "1\n1\n", "")).log(), "200ms:1| 600ms:1|")
	})
}

func TestAWildTimeInALiveLogResetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("2/min"), Drop: true, Time: seconds}
		const wild = "1900000000\n"
		equal(t, "one", shape(t, config, withGaps(time.Second, "1\n", wild, "2\n", "3\n")).String(), "1\n"+wild)
		equal(t, "a lasting one", shape(t, config, withGaps(time.Second, "1\n1\n", wild, wild)).String(), "1\n1\n"+wild)
	})
}

func TestTheLateLinesOfARecordShareItsFate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("1/10s"), Drop: true, RecordStart: func(line []byte) bool { return line[0] != ' ' }}
		config.Time = func(record []byte) (int64, bool) { return seconds(bytes.Fields(record)[0]) }
		parts := []string{"1\n a\n", " 5\n2\n c\n", " 50\n", "11\n"}
		equal(t, "dropping", shape(t, config, withGaps(time.Second, parts...)).String(), "1\n a\n 5\n11\n")
		config.Drop, config.Speed = false, 1
		equal(t, "replay", shape(t, config, withGaps(time.Second, parts...)).String(), strings.Join(parts, ""))
	})
}

func TestABlankLineFollowsOneThatAQueueDropped(t *testing.T) {
	config := linerate.Config{Shaping: at("1/h"), Drop: true, Time: seconds}
	config.Shaping.Queue.Units = 1
	var out strings.Builder
	p := must(linerate.New(&out, config))
	equal(t, "error", p.Run(t.Context(), strings.NewReader("1\n1\n1\n\n1\n")), nil)
	equal(t, "output", out.String(), "1\n1\n")
	equal(t, "queued", p.Stats().Queued, shaper.Cost{})
}
