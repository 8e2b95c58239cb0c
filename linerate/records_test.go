package linerate_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func TestLateLinesShareTheVerdictOfTheirRecord(t *testing.T) {
	queue := func(policy shaper.Policy) shaper.Config {
		return shaper.Config{Limits: at("1/min").Limits, Queue: shaper.Cost{Units: 1}, Policy: policy}
	}
	for _, c := range []struct {
		name          string
		config        linerate.Config
		input         []string // with a second between them
		want, dropped string
	}{
		{"passed", linerate.Config{Shaping: at("1/h"), Drop: true}, []string{"a\n", " 1\n", " 2\nb\n"}, "200ms:a| 1.2s: 1| 2s: 2|", "b\n"},
		{"passed, with no room for their bytes", linerate.Config{Shaping: at("2B/h"), Drop: true}, []string{"a\n", " 1\n"}, "200ms:a| 1s: 1|", ""},
		{"dropped", linerate.Config{Shaping: at("1/s"), Drop: true}, []string{"a\nb\n", " 1\n", " 2\nc\n"}, "0s:a| 2s:c|", "b\n 1\n 2\n"},
		{"exempt", linerate.Config{Shaping: at("1/h"), Drop: true, Pass: startsWith("E")}, []string{"a\nE\n t", "wo\n"}, "0s:a| 200ms:E| 1s: two|", ""},
		{"exempt among waiting records", linerate.Config{Shaping: at("1/h"), Pass: startsWith("E")}, []string{"a\nb\nE\n", " 1\n"}, "0s:a| 200ms:E| 1s: 1| 1h0m0s:b|", ""},
		{"not exempt by themselves", linerate.Config{Shaping: at("1/h"), Pass: startsWith(" E")}, []string{"a\nb\n", " E\n"}, "0s:a| 1h0m0s:b| E|", ""},
		{"waiting under a key", linerate.Config{Shaping: at("1/h"), Key: firstField}, []string{"a 1\na 2\n", " x\nb 3\n"}, "0s:a 1| 1s:b 3| 1h0m0s:a 2| x|", ""},
		{"charged their bytes", linerate.Config{Shaping: at("1B/s")}, []string{"a\n", " 1\n", "b\n"}, "200ms:a| 2.2s: 1| 5.2s:b|", ""},
		{"queued", linerate.Config{Shaping: queue(shaper.Newest), Drop: true}, []string{"a\nb\n", " 1\nc\n"}, "0s:a| 1m0s:b| 1|", "c\n"},
		{"pushed out of a queue", linerate.Config{Shaping: queue(shaper.Oldest), Drop: true}, []string{"a\nb\n", " 1\nc\n"}, "0s:a| 1m0s:c|", "b\n 1\n"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var dropped strings.Builder
			c.config.Dropped, c.config.RecordStart = &dropped, func(line []byte) bool { return line[0] != ' ' }
			equal(t, c.name, shape(t, c.config, withGaps(time.Second, c.input...)).log(), c.want)
			equal(t, c.name+": dropped", dropped.String(), c.dropped)
		})
	}
}

func TestTheLongestRecordDoesNotCountTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("unlimited"), RecordStart: startsWith("E"), MaxLine: 6}
		equal(t, "output", shape(t, config, withGaps(ms, "E\n 12\nE123", "4\n")).String(), "E\n 12\nE1234\n")
		err := must(linerate.New(io.Discard, config)).Run(t.Context(), strings.NewReader("E\n1\nE\n 123\nE\n"))
		equal(t, "error", err.Error(), "line 3 is longer than 6 bytes")
	})
}

func TestALastLineThatIsDroppedEarlyIsNotRunOnFrom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dropped bytes.Buffer
		config := linerate.Config{Shaping: at("1/h"), Drop: true, Dropped: &dropped}
		config.Shaping.Queue, config.Shaping.MaxDelay = shaper.Cost{Units: 1}, time.Minute
		shape(t, config, strings.NewReader("a\nb\nc"))
		equal(t, "lines", len(strings.Fields(dropped.String())), 2)
	})
}
