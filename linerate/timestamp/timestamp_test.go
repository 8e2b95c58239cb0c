package timestamp

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/linerate/selector"
)

const none = "(none)"

// The tests' today is 1 January 2000, on synctest's clock.
var spellings = []struct{ where, layout, line, want string }{
	{"", "", "2026-03-14T09:00:01Z a", "2026-03-14T09:00:01Z"},
	{"", "", "\uFEFF2026-03-14t09:00:01.123456789123z\r\n", "2026-03-14T09:00:01.123456789Z"},
	{"", "", "<34>1 2026-03-14T09:00:01.5+05:30 host", "2026-03-14T03:30:01.5Z"},
	{"", "", "2026-03-14T09:00:01-0800", "2026-03-14T17:00:01Z"},
	{"", "", "2026-03-14 09:00:01+01 LOG:", "2026-03-14T08:00:01Z"},
	{"", "", "INFO:root:[2026-03-14 \t09:00:01,250] a", "2026-03-14T09:00:01.25Z"},
	{"", "", "2026-03-14 09:00:01.25 +0100 CET", "2026-03-14T08:00:01.25Z"},
	{"", "", "2026-03-14 09:00:01 -12 degrees", "2026-03-14T09:00:01Z"},
	{"", "", "2026-03-14 09:00:01 -10000 points", "2026-03-14T09:00:01Z"},
	{"", "", "2026/03/14 09:00:01 [error] 7#7", "2026-03-14T09:00:01Z"},
	{"", "", "2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z"},
	{"", "", `2001:db8::12:34:56 - - [14/MAR/2026:09:00:01 -0700] "GET /2020-01-01T00:00:00Z"`, "2026-03-14T16:00:01Z"},
	{"", "", `[05/Jun/2026 11:30:00] "GET / HTTP/1.1" 200 5`, "2026-06-05T11:30:00Z"},
	{"", "", `{"n":1,"ts":"2026-03-14T09:00:01Z"}`, "2026-03-14T09:00:01Z"},
	{"", "", "<13>mar  4 09:00:01 host sshd[1]: 2026-01-01 00:00:00", "1999-03-04T09:00:01Z"},
	{"", "", "Jan 1 09:00:01.5 host", "2000-01-01T09:00:01.5Z"},
	{"", "", "I0314 09:00:01.000250 1 a.go:1] expires 2027-01-01 00:00:00", "1999-03-14T09:00:01.00025Z"},
	{"", "", "E20260314 09:00:01.25 1 a.cc:1]", "2026-03-14T09:00:01.25Z"},
	{"", "", "03-14 09:00:01.250  1702  2395 D WindowManager: a", "1999-03-14T09:00:01.25Z"},
	{"", "", "26/03/14 09:00:01 INFO SparkContext: a", "2026-03-14T09:00:01Z"},
	{"", "", "1:M 14 Mar 2026 09:00:01.250 * Ready", "2026-03-14T09:00:01.25Z"},
	{"", "", "14-Mar-2026 09:00:01.250 INFO", "2026-03-14T09:00:01.25Z"},
	{"", "", "Mar 14, 2026 9:00:01 PM org.a.B run", "2026-03-14T21:00:01Z"},
	{"", "", "2026-03-14 12:00:01 am a", "2026-03-14T00:00:01Z"},
	{"", "", "2026-03-14 09:00:01 PM: suspend", "2026-03-14T09:00:01Z"},
	{"", "", `{"log":"at 2020-01-01 00:00:00 it broke","time":"2026-03-14T09:00:01Z"}`, "2026-03-14T09:00:01Z"},
	{"", "", `{"created":"2020-01-01T00:00:00Z","a":{"time":"2021-01-01T00:00:00Z"},"ts":1773478801.5}`, "2026-03-14T09:00:01.5Z"},
	{"", "", `{"msg":"due 2020-01-01 00:00:00","time":0.25,"seen":"2026-03-14T09:00:01Z"}`, "2026-03-14T09:00:01Z"},
	{"", "", `{"t":{"$date":"2026-03-14T09:00:01Z"}}`, "2026-03-14T09:00:01Z"},
	{"", "", `{"log":"2026-03-14 09:00:01 the only time is in the message"}`, "2026-03-14T09:00:01Z"},
	{"", "", `msg="at 2020-01-01 00:00:00" ts=2026-03-14T09:00:01Z`, "2026-03-14T09:00:01Z"},
	{"", "", "2026-03-14 09:00:01 job time=2020-01-01T00:00:00Z", "2026-03-14T09:00:01Z"},
	{"", "", "[Wed Feb 28 23:59:50 2024] [error] a", "2024-02-28T23:59:50Z"},
	{"", "", "[Wed Feb 28 23:59:50.25 2024] [core:error] a", "2024-02-28T23:59:50.25Z"},
	{"", "", "Sat Mar 14 09:00:01 PM CET 2026", "2026-03-14T20:00:01Z"},
	{"", "", "Sat Mar 14 09:00:01 JST 2026: a", "2026-03-14T09:00:01Z"},
	{"", "", "Sat Mar 14 09:00:01 +0100 2026 a", "2026-03-14T08:00:01Z"},
	{"", "", "Date: Sat Mar 14 09:00:01 2026 -0700", "2026-03-14T16:00:01Z"},
	{"", "", "Sat Mar 14 2026 09:00:01 GMT+0100 (CET)", "2026-03-14T08:00:01Z"},
	{"", "", "Mar 14 09:00:01 2024-build sshd", "1999-03-14T09:00:01Z"},
	{"", "", "Mar 14, 2026 9:00:01 AM EDT a", "2026-03-14T13:00:01Z"},
	{"", "", "2026-10-25 02:30:00.25 CEST [7] LOG:", "2026-10-25T00:30:00.25Z"},
	{"", "", "2026-10-25 02:30:00 ESTABLISHED", "2026-10-25T02:30:00Z"},
	{"", "", `{"timeMillis":1773478801250}`, "2026-03-14T09:00:01.25Z"},
	{"", "", `{"took_ns":1500000000,"instant":{"epochSecond":1773478801}}`, "2026-03-14T09:00:01Z"},
	{"", "", `{"timeUnixNano":"1773478801000000001"}`, "2026-03-14T09:00:01.000000001Z"},
	{"", "", "level=info ts_ms=1773478801250", "2026-03-14T09:00:01.25Z"},
	{"", "", `{"ns":1500000000,"id":1773478801}`, none},
	{"", "", "03/04/2026 09:00:01", none},
	{"", "", "03-04-2020 09:00:01", none},
	{"", "", "1773478801 a", none},
	{"", "", "2026-02-30 09:00:01", none},
	{"", "", "Apr 31 09:00:01", none},
	{"", "", "2026-03-14 24:00:01", none},
	{"", "", "2926-03-14 09:00:01", none},
	{"", "", "1026-03-14 09:00:01", none},
	{"", "", "grammar 14 09:00:01", none},
	{"", "", "", none},

	{"field:4", "", `::1 - - [14/Mar/2026:09:00:01 +0100] "GET /"`, "2026-03-14T08:00:01Z"},
	{"field:1", "", "Mar 14 09:00:01 host", "1999-03-14T09:00:01Z"},
	{"field:3", "", "2020-01-01 00:00:00 2026-03-14 09:00:01,250", "2026-03-14T09:00:01.25Z"},
	{"field:1", "", "INFO 2026-03-14 09:00:01", none},
	{"field:9", "", "2026-03-14 09:00:01", none},
	{"logfmt:t", "", `t="2026-03-14 09:00:01"`, "2026-03-14T09:00:01Z"},
	{"field:1", "", "1773478801\r\n", "2026-03-14T09:00:01Z"},
	{"field:1", "", "1773478801.123456789\ta", "2026-03-14T09:00:01.123456789Z"},
	{"field:1", "", "1773478801123.5", "2026-03-14T09:00:01.1235Z"},
	{"json:t", "", `{"t":"1773478801123456"}`, "2026-03-14T09:00:01.123456Z"},
	{"json:t", "", `{"t":1773478801123456789}`, "2026-03-14T09:00:01.123456789Z"},
	{"json:t", "", `{"t":1.7734788011234567e+09}`, "2026-03-14T09:00:01.1234567Z"},
	{"field:1", "", "[0.05] a", "1970-01-01T00:00:00.05Z"},
	{"field:1", "", "0", "1970-01-01T00:00:00Z"},
	{"field:1", "", "9999999999", none},
	{"field:1", "", "99999999999999999999", none},
	{"field:1", "", "10.0.0.1", none},
	{"field:1", "", "-5", none},

	{"", "%d.%m.%Y %T", "id 7 at 14.03.2026 09:00:01,5 a", "2026-03-14T09:00:01.5Z"},
	{"field:2", "%D %r", "a 3/14/26  12:00:01 am b", "2026-03-14T00:00:01Z"},
	{"", "%A, %B %-d %Y %l:%M%p %Z", "saturday, MARCH 14 2026 9:05PM UTC", "2026-03-14T21:05:00Z"},
	{"", "%Y%m%d%H%M%S", "20260314090001", "2026-03-14T09:00:01Z"},
	{"", "%F %T.%3N %:z", "2026-03-14 09:00:01.123 +01:00", "2026-03-14T08:00:01.123Z"},
	{"", "%Y-%j %T:%f", "2026-073 09:00:01:123456789", "2026-03-14T09:00:01.123456789Z"},
	{"", "%F %T%.3f", "2026-03-14 09:00:01.123", "2026-03-14T09:00:01.123Z"},
	{"", "%F %T:%L", "2026-03-14 09:00:01:5 a", "2026-03-14T09:00:01.005Z"},
	{"", "%F %T.%L", "2026-03-14 09:00:01.5 a", "2026-03-14T09:00:01.5Z"},
	{"", "%s %L", "1773478801 50", "2026-03-14T09:00:01.05Z"},
	{"", "%T,%F", "09:00:01,2026-03-14", "2026-03-14T09:00:01Z"},
	{"", "%m%d %H:%M:%S.%f", "I0314 09:00:01.000250 1 main.go:7]", "1999-03-14T09:00:01.00025Z"},
	{"", "audit(%s.%N", "type=1 msg=audit(1773478801.250:7)", "2026-03-14T09:00:01.25Z"},
	{"", "02.01.2006 15:04:05.000", "14.03.2026 09:00:01.250", "2026-03-14T09:00:01.25Z"},
	{"", "%d.%m.%Y %T", "2026-03-14T09:00:01Z", none},
}

func newParser(t testing.TB, where, layout string) *Parser {
	t.Helper()
	s, _ := selector.Parse(where, "") // nil for ""
	p, err := NewParser(s, layout)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func timeOf(p *Parser, line string) string {
	nanos, ok := p.Time([]byte(line))
	if !ok {
		return none
	}
	return time.Unix(0, nanos).UTC().Format(time.RFC3339Nano)
}

func TestSpellings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, tt := range spellings {
			if got := timeOf(newParser(t, tt.where, tt.layout), tt.line); got != tt.want {
				t.Errorf("%q by %q, %q is %s, want %s", tt.line, tt.where, tt.layout, got, tt.want)
			}
		}
	})
}

func TestTimeDoesNotAllocate(t *testing.T) {
	for _, tt := range spellings {
		p, line := newParser(t, tt.where, tt.layout), []byte(tt.line)
		if n := testing.AllocsPerRun(10, func() { p.Time(line) }); n > 0 && tt.want != none {
			t.Errorf("%q allocates %v times", line, n)
		}
	}
}

func TestACommaSeparatorStartsNoFraction(t *testing.T) {
	s, _ := selector.Parse("field:1", ",")
	p, _ := NewParser(s, "")
	if got := timeOf(p, "2026-03-14 09:00:01,200,GET"); got != "2026-03-14T09:00:01Z" {
		t.Errorf("got %s", got)
	}
}

func TestMissingPartsFollowTheLineBefore(t *testing.T) {
	for _, tt := range []struct {
		layout  string
		lines   []string
		seconds []int64 // since the first line
	}{
		{"", []string{"Dec 31 23:59:58", "Jan  1 00:00:01", "Dec 31 23:59:59", "Jan  1 00:00:02"}, []int64{0, 3, 1, 4}},
		{"", []string{"Feb 28 23:59:59", "Feb 29 00:00:00", "Feb 29 23:59:59", "Mar  1 00:00:00"}, []int64{0, 1, day, day + 1}},
		{"", []string{"Feb 28 23:59:59", "Mar  1 00:00:00"}, []int64{0, 1}},
		{"", []string{"Jun 30 23:59:59", "Jul  3 00:00:00", "Jul  4 00:00:00"}, []int64{0, 2*day + 1, 3*day + 1}},
		{"", []string{"26/03/31 23:59:59", "26/04/01 00:00:00", "26/04/03 00:00:00"}, []int64{0, 1, 2*day + 1}},
		{"", []string{"30/03/26 23:59:59", "31/03/26 00:00:00", "01/04/26 00:00:00"}, []int64{0, 1, day + 1}},
		{"", []string{"03/12/26 23:59:59", "03/13/26 00:00:00"}, []int64{0, 1}},
		{"", []string{"2026-03-14 09:00:01", "2026-03-14 09:00:02", "2026-03-14 09:00:03", "Mar 14 09:00:04"}, []int64{0, 1, 2, 3}},
		{"%T", []string{"23:59:58", "00:00:01", "23:59:59", "11:00:00", "13:00:00"}, []int64{0, 3, 1, 11*3600 + 2, 13*3600 + 2}},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newParser(t, "", tt.layout)
			first, _ := p.Time([]byte(tt.lines[0]))
			for i, line := range tt.lines {
				if got, ok := p.Time([]byte(line)); !ok || got-first != tt.seconds[i]*1e9 {
					t.Errorf("%q is %v after %q, want %d s", line, time.Duration(got-first), tt.lines[0], tt.seconds[i])
				}
			}
		})
	}
}

func TestReadsWhatPackageTimeWrites(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for layout, standard := range map[string]bool{
		time.RFC3339Nano: true, time.DateTime: true, "02/Jan/2006:15:04:05 -0700": true, "2006-01-02 15:04:05,000 -07:00": true,
		time.Layout: false, time.ANSIC: false, time.RubyDate: false, time.RFC822Z: false, time.RFC1123Z: false,
		time.DateOnly: false, "Monday 2 January 2006 3:4:5.999999 pm Z0700": false, "20060102150405": false,
	} {
		parsers := []*Parser{newParser(t, "field:1", layout)}
		if standard {
			parsers = append(parsers, newParser(t, "", ""))
		}
		for range 300 {
			line := time.Unix(day+r.Int64N(3e9), r.Int64N(1e9)).In(time.FixedZone("", (r.IntN(105)-48)*900)).Format(layout)
			want, err := time.Parse(layout, line)
			for _, p := range parsers {
				if got, _ := p.Time([]byte(line + " 7 more words")); err != nil || got != want.UnixNano() {
					t.Fatalf("%q as %q is %v, want %v (%v)", line, layout, time.Unix(0, got).UTC(), want, err)
				}
			}
		}
	}
}

func TestBadFormatsGetHints(t *testing.T) {
	for layout, hint := range map[string]string{
		"yyyy-MM-dd HH:mm:ss": "as strftime does",
		"2024-11-30 10:30:00": "as Go does",
		"%Y-%m-%d %H:%m":      "same part twice",
		"%G-%V":               "%G is not supported",
		"%H:%":                "% is not supported",
		" ":                   "as strftime does",
	} {
		if _, err := NewParser(nil, layout); err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("%q gives %v, want a mention of %q", layout, err, hint)
		}
	}
}

func FuzzTime(f *testing.F) {
	for _, tt := range spellings {
		f.Add(tt.where != "", tt.layout, tt.line)
	}
	field, _ := selector.Parse("field:1", "")
	f.Fuzz(func(t *testing.T, byField bool, layout, line string) {
		p, err := NewParser(map[bool]*selector.Selector{true: field}[byField], layout)
		if err != nil {
			return
		}
		got, ok := p.Time([]byte(line))
		if again, _ := p.Time([]byte(line)); got < 0 || ok && byField && again != got {
			t.Errorf("got %d, and then %d", got, again)
		}
		want, err := time.Parse(time.RFC3339Nano, line)
		if _, offset := want.Zone(); err != nil || layout != "" || want.Unix() < 0 || want.Unix() >= endOfTime ||
			want.Format(time.RFC3339Nano) != line || max(offset, -offset) >= day {
			return
		}
		if !ok || got != want.UnixNano() {
			t.Errorf("got %d, %v; package time reads %d", got, ok, want.UnixNano())
		}
	})
}

func BenchmarkTime(b *testing.B) {
	for name, tt := range map[string]struct{ where, line string }{
		"rfc3339":    {"", `2026-03-14T09:00:01.123456Z INFO request completed`},
		"commonlog":  {"", `203.0.113.19 - - [14/Mar/2026:09:00:01 +0000] "GET / HTTP/1.1" 200 512`},
		"syslog":     {"", `Mar 14 09:00:01 web sshd[311]: session opened`},
		"unix":       {"field:1", `1773478801.123456 request completed`},
		"stacktrace": {"", "\tat com.example.shop.OrderService.handle(OrderService.java:42)"},
	} {
		b.Run(name, func(b *testing.B) {
			p, line := newParser(b, tt.where, ""), []byte(tt.line)
			for b.Loop() {
				p.Time(line)
			}
		})
	}
}

func ExampleParser() {
	p, _ := NewParser(nil, "")
	fmt.Println(p.Time([]byte(`203.0.113.9 - - [14/Mar/2026:10:00:01 +0100] "GET / HTTP/1.1" 200 512`)))
	// Output: 1773478801000000000 true
}
