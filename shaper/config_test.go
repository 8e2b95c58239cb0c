package shaper_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
)

func TestDefaults(t *testing.T) {
	for _, c := range []struct {
		config shaper.Config
		want   string
	}{
		{shaper.Config{Limits: limits("100/s"), Block: true}, "[100/s,leaky]"},
		{shaper.Config{Limits: limits("100/h"), MaxDelay: time.Second}, "[100/h,leaky]"},
		{shaper.Config{Limits: limits("100/s")}, "[100/s,token,burst=100]"},
		{shaper.Config{Limits: limits("100/day")}, "[100/day,rolling,slots=20]"},
		{shaper.Config{Limits: limits("100/day"), Textbook: true}, "[100/day,token,burst=100]"},
		{shaper.Config{Limits: limits("1000/h", "10/s", "1MB/min"), Block: true}, "[1000/h,rolling,slots=20 10/s,leaky 1MB/min,token,burst=833B]"},
		{shaper.Config{Limits: limits("60/min", "90k tokens/min"), Block: true}, "[60/min,leaky 90k tokens/min,rolling,slots=20]"},
		{shaper.Config{Limits: limits("90k tokens/min"), Block: true}, "[90k tokens/min,leaky]"},
		{shaper.Config{Limits: limits("10/s", "1MB/s"), Block: true, Burst: shaper.Cost{Units: 20}}, "[10/s,token,burst=20 1MB/s,token,burst=50kB]"},
		{shaper.Config{Limits: limits("9/h", "5/s"), Algorithm: shaper.FixedWindow}, "[9/h,rolling,slots=20 5/s,fixed]"},
		{shaper.Config{Limits: limits("unlimited")}, "[unlimited]"},

		{shaper.Config{}, "no limit"},
		{shaper.Config{Limits: []shaper.Limit{{}}}, "above zero"},
		{shaper.Config{Limits: limits("1MB/s"), Burst: shaper.Cost{Units: 20}}, "such as 64KiB"},
		{shaper.Config{Limits: limits("5/s"), Burst: shaper.Cost{Bytes: 20}}, "such as 20"},
		{shaper.Config{Limits: limits("5/s,fixed"), Burst: shaper.Cost{Units: 2}}, "no burst"},
		{shaper.Config{Limits: limits("5/s"), Textbook: true, Block: true}, "only drop"},
		{shaper.Config{Limits: limits("5/s,rolling"), Textbook: true}, "no rolling-window"},
	} {
		resolved, _, err := c.config.Resolve()
		if got := fmt.Sprint(resolved, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v resolves to %s, want %s", c.config, got, c.want)
		}
	}
}
