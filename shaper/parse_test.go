package shaper_test

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver"
)

var spellings = map[string]string{
	"100/s": "100/s", "100": "100/s", "9999": "9999/s", "10000/s": "10000/s", "0.5/s": "1/2s", "2.5/s": "5/2s",
	"30/min": "30/min", "30/m": "30/min", "30/M": "30/min", "5/15s": "5/15s", "1000/h": "1000/h", "1/day": "1/day",
	"2/week": "2/week", "9/30d": "9/30day", "1/250ms": "1/250ms", "1/year": "1/year", "1/366 days": "1/366day",
	"3/1h30m": "3/90min", "1/1.5s": "1/1500ms", "5 per minute": "5/min", "1/µs": "1/us", " 1 000 / SEC ": "1000/s",
	"100 lines/sec": "100/s", "10k lines/s": "10000/s", "500pps": "500/s", "10kpps": "10000/s", "10r/s": "10/s",
	"20 qps": "20/s", "5 ops": "5/s", "5 messages/hour": "5/h",
	"500B/s": "500B/s", "64kB/s": "64kB/s", "64KB/s": "64kB/s", "1.5MB/s": "1500kB/s", "1MiB/s": "1MiB/s",
	"1GB/h": "1GB/h", "10MB": "10MB/s", "1mB/s": "1MB/s", "200 bytes/second": "200B/s", "8MBps": "8MB/s",
	"8Mbit/s": "8Mbit/s", "8mbit": "8Mbit/s", "8Mbps": "8Mbit/s", "512kbps": "512kbit/s", "8MBIT": "8Mbit/s", "4bit/s": "8bit/2s",
	"1.5Mbit/s": "1.5Mbit/s", "90k tokens/min": "90k tokens/min", "1 Token per second": "1 tokens/s", "5/s, LOCAL": "5/s,local",
	"90k tokens/min,burst=5k tokens": "90k tokens/min,burst=5k tokens", "900 tokens/s,burst=50": "900 tokens/s,burst=50 tokens",
	"Unlimited": "unlimited", "100/s, Token-Bucket, BURST=20": "100/s,token,burst=20", "5/s,burst=2": "5/s,burst=2",
	"1MB/s,burst=64KiB": "1MB/s,burst=64KiB", "1MB/s,burst=1500": "1MB/s,burst=1500B",
	"5/min,rolling,slots=60": "5/min,rolling,slots=60", "5/s,leaky_bucket": "5/s,leaky",
}

// mistakes maps each to a part of the hint that it must get.
var mistakes = map[string]string{
	"1M": `"1M lines/s" or 1MB/s`, "10k/s": `"10k lines/s" or 10kB/s`, "1mb/s": "1Mbit/s or 1MB/s", "100b": "100bit/s or 100B/s",
	"1,5/s": "1.5/s or 15/s", "1,000/s": "1.000/s or 1000/s", "1,000,000/s": "without commas",
	"0": "unlimited", "0/s": "unlimited", "10000": "10000/s or 10000B/s", "": "number", "-5/s": "above zero", "fast": "number",
	"1.2.3/s": "number", "5/": "unknown period", "5/0s": "between", "5/-1s": "unknown period", "1/367d": "366 days",
	"0.5/year": "366 days", "1/month": "30d", "5 apples/s": "unknown unit", "99999999999999999999/s": "too large",
	"5/s,tokn": "choose token", "5/s,token,fixed": "one algorithm", "5/s,size=3": "burst=N", "5/s,burst=0": "above zero",
	"5/s,burst=1.5": "whole", "5/s,burst=1KiB": "burst=20", "5/s,fixed,burst=2": "no burst", "5/s,token,slots=30": "no slots",
	"5/s,local=yes": "and local", "5 tokens/s,burst=1kB": "rate is in tokens", "5/s,burst=2 tokens": "rate is in units",
	"5/s,slots=19": "between 20", "5/s,slots=x": "whole number", "unlimited,token": "no algorithm", strings.Repeat("1", 999): "at most",
}

func TestParseLimitSpellings(t *testing.T) {
	for text, want := range spellings {
		if l, err := shaper.ParseLimit(text); err != nil || l.String() != want {
			t.Errorf("ParseLimit(%q) = %v, %v; want %s", text, l, err, want)
		}
	}
}

func TestParseLimitHints(t *testing.T) {
	for text, hint := range mistakes {
		if l, err := shaper.ParseLimit(text); err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("ParseLimit(%q) = %v, %v; want an error with %q", text, l, err, hint)
		}
	}
}

func TestLimitAsFlagAndText(t *testing.T) {
	var fromFlag, fromJSON shaper.Limit
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.Var(&fromFlag, "rate", "")
	equal(t, "flag error", flags.Parse([]string{"-rate", "30/m,fixed"}), nil)
	equal(t, "JSON error", json.Unmarshal(must(json.Marshal(fromFlag)), &fromJSON), nil)
	equal(t, "limit", fromJSON.String(), "30/min,fixed")
}

func FuzzParseLimit(f *testing.F) {
	for _, table := range []map[string]string{spellings, mistakes} {
		for text := range table {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = driver.ParseSize(text)
		l, err := shaper.ParseLimit(text)
		if err != nil {
			return
		}
		if again, err := shaper.ParseLimit(l.String()); again != l {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, l, again, err)
		}
		if !must(shaper.NewLimiter(l)).Allow() {
			t.Fatalf("%q refuses its first unit", text)
		}
	})
}
