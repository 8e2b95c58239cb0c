package linerate_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
)

func TestSummaryComesEachPeriodEvenInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("1/min"), Drop: true, Key: firstField, Summary: linerate.TextSummary}
		equal(t, "writes", shape(t, config, withGaps(time.Hour, "a 1\na 2\nb 3\nb 4\na 5\n", "a 6\na 7\nc 8")).log(),
			`0s:a 1|b 3| 1m0s:throttle: dropped 2 lines of key "a"|throttle: dropped 1 line of key "b"| `+
				`1h0m0s:a 6| 1h0m0s:c 8 1h0m0s:|throttle: dropped 1 line of key "a"|`)
	})
}

func TestSummaryGoesByTheLogsClock(t *testing.T) {
	config := linerate.Config{Shaping: at("1/min"), Drop: true, Time: seconds, Summary: linerate.TextSummary}
	equal(t, "output", shape(t, config, strings.NewReader("1\n2\n3\n70\n71\n")).String(),
		"1\nthrottle: dropped 2 lines\n70\nthrottle: dropped 1 line\n")
}

func TestKeysStayTextInASummary(t *testing.T) {
	const line = "\x1b[2J\"\r\n\xe9 a\x00"
	for summary, want := range map[linerate.Summary]string{
		linerate.TextSummary: `throttle: dropped 1 line of key "\x1b[2J\"\r\n\xe9"`,
		linerate.JSONSummary: `{"throttle":"dropped","key":"\u001b[2J\"\r\n\\xe9","count":1}`,
	} {
		config := linerate.Config{Shaping: at("1/h"), Drop: true, Null: true, Key: firstField, Summary: summary}
		equal(t, "output", shape(t, config, strings.NewReader(line+line)).String(), line+want+"\x00")
	}
}

func TestBulkSummariesAddUpToEachKeysDrops(t *testing.T) {
	for name, c := range map[string]struct{ queue, keySize int64 }{"no queue": {0, 1}, "a queue, and more keys than fit": {1, 8500}} {
		padding := strings.Repeat("x", int(c.keySize))
		input := logOf(6000, func(i int) string { return fmt.Sprintf("%d%s %d", i/3, padding, i) })
		synctest.Test(t, func(t *testing.T) {
			config := linerate.Config{Shaping: at("1/s"), Drop: true, Key: firstField, Summary: linerate.JSONSummary}
			config.Shaping.Queue.Units = c.queue
			var dropped strings.Builder
			config.Dropped = &dropped
			got, want := map[string]int{}, map[string]int{}
			for line := range strings.Lines(shape(t, config, strings.NewReader(input)).String()) {
				var s struct {
					Key   string
					Count int
				}
				if line[0] == '{' && json.Unmarshal([]byte(line), &s) == nil {
					got[s.Key] += s.Count
				}
			}
			for line := range strings.Lines(dropped.String()) {
				want[string(firstField([]byte(line)))]++
			}
			equal(t, name+": keys", len(want), 2000)
			equal(t, name+": the counts agree", maps.Equal(got, want), true)
		})
	}
}
