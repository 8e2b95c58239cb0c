package linerate_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
)

func TestLinesWaitForTheirTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := linerate.Config{Shaping: at("100 tokens/s"), Cost: must(selector.Parse("field:1", "")).Cost}
		config.Pass = func(line []byte) bool { return line[0] == '#' }
		out := &recorder{start: time.Now()}
		p := must(linerate.New(out, config))
		err := p.Run(t.Context(), strings.NewReader("#\n200\n\n50\n1\nx\n1\n"))
		equal(t, "error", fmt.Sprint(err), `line 6: the cost "x" is not a whole number from 0 to 10^15`)
		equal(t, "output", out.String(), "#\n200\n\n50\n1\n")
		equal(t, "time", out.end().Round(100*ms), 2500*ms)
		equal(t, "tokens", p.Stats().Forwarded.Tokens, 251)
	})
}

func TestTokensAndCostsNeedEachOther(t *testing.T) {
	_, err := linerate.New(io.Discard, linerate.Config{Shaping: at("5 tokens/s")})
	equal(t, "no cost", err, linerate.ErrNoCost)
	_, err = linerate.New(io.Discard, linerate.Config{Shaping: at("5/s"), Cost: must(selector.Parse("line", "")).Cost})
	equal(t, "no tokens", err, linerate.ErrUnusedCost)
	equal(t, "an update", must(linerate.New(io.Discard, linerate.Config{Shaping: at("5/s")})).Update(at("5 tokens/s").Limits...), linerate.ErrNoCost)
}

func TestAStopLosesNoRow(t *testing.T) {
	input := "time,user,tokens,note\n" + logOf(300, func(i int) string {
		return fmt.Sprintf("%d,u%d,%d,\"row\nof %[3]d\"", 1000+i/3, i%4, i)
	})
	timeOf := func(row []byte) (int64, bool) { return seconds(row[:4]) }
	for name, change := range map[string]func(*linerate.Config){
		"rows":       func(*linerate.Config) {},
		"replay":     func(c *linerate.Config) { c.Time, c.Speed = timeOf, 10 },
		"summary":    func(c *linerate.Config) { c.Drop, c.Summary = true, linerate.TextSummary },
		"event time": func(c *linerate.Config) { c.Drop, c.Time = true, timeOf },
		"event time, a queue": func(c *linerate.Config) {
			c.Drop, c.Time, c.Shaping.Queue, c.Shaping.Policy = true, timeOf, shaper.Cost{Units: 2}, shaper.Oldest
		},
		"costs": func(c *linerate.Config) {
			c.Shaping, c.Cost = at("1000 tokens/s"), must(selector.Parse("field:3", ",")).Cost
		},
	} {
		for seed := range uint64(10) {
			synctest.Test(t, func(t *testing.T) {
				r := rand.New(rand.NewPCG(seed, 0))
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(r.IntN(3000))*ms+ms/2)
				defer cancel()
				var out, saved bytes.Buffer
				config := byColumn("2/s", false)
				change(&config)
				config.Dropped = &saved
				read := input[:r.IntN(len(input))] // then the source stalls, perhaps inside a row
				err := must(linerate.New(&out, config)).Run(ctx, io.MultiReader(strings.NewReader(read), pause(time.Hour)))
				equal(t, name+": stopped", errors.Is(err, context.DeadlineExceeded), true)
				got := slices.DeleteFunc(slices.Collect(strings.Lines(out.String()+saved.String())), func(line string) bool {
					return strings.HasPrefix(line, "throttle: dropped")
				})
				slices.Sort(got)
				equal(t, name+": forwarded and saved", strings.Join(got, ""), strings.Join(slices.Sorted(strings.Lines(read)), ""))
				time.Sleep(time.Hour) // for the Read that is under way
			})
		}
	}
}
