package selector

import (
	"fmt"
	"strings"
	"testing"
)

const none = "(none)"

var selections = []struct{ spec, separator, line, want string }{
	{"field:1", "", "a b c", "a"},
	{"field:3", "", " \ta  \t b\tc", "c"},
	{"field:3", " ", "a  b c ", "c"},
	{"Field: 2", "", "ключ 値\u00a0x y", "値\u00a0x"},
	{"field:3", "", "a b ", none},
	{"field:6", "", " 1234567 é  - [a b] c\td e f g h i j k l m", "c"},
	{"field:7", "", "12345678 2 3 4 5 6\n7 8 9 10 11 12", none},
	{"field:1", "", "", none},
	{"field:2", "", "a b\n\tat c", "b"},
	{"field:3", "", "a b \n\tat c", none},
	{"field:9000000000000", "", "a b", none},
	{"field:2", ",", "a,b c,d", "b c"},
	{"field:2", ",", "a,,d", ""},
	{"field:3", ",", "a,b\nc,d", none},
	{"field:1", ",", "", none},
	{"field:2", `\t`, "a b\tc", "c"},
	{"field:3", "::", "a::b:c::d\ne", "d"},
	{"json:level", "", `{"msg":"level","level":"info"}`, "info"},
	{"json:k.pod", "", `{"pod":1, "k": {"pod": "web"}}`, "web"},
	{"json:.k.pod", "", "{\n  \"k\": {\"pod\": 17.0}\n}", "17.0"},
	{"JSON:$.tags[1]", "", `{"tags":["a",true]}`, "true"},
	{"json:[1]", "", `["a","b"]`, "b"},
	{"json:log.level", "", `{"log.level":"warn"}`, "warn"},
	{"json:@timestamp", "", `{"@timestamp":"noon"}`, "noon"},
	{`json:.["a-b"]`, "", `{"a":1,"a-b":"x"}`, "x"},
	{`json:.k["a.b"][0]."c d"`, "", `{"k":{"a.b":[{"c d":"x"}]}}`, "x"},
	{`json:$['a*']`, "", `{"ab":1,"a*":"x"}`, "x"},
	{`json:a\.b`, "", `{"a":{"b":1},"a.b":"x"}`, "x"},
	{"json:@group", "", `{"@group":"x"}`, "x"},
	{"json:k.@this", "", `{"k":{"@this":"x"}}`, "x"},
	{"json:$id", "", `{"$id":"x"}`, "x"},
	{"json:!true", "", `{"!true":"x"}`, "x"},
	{"json:labels.app.kubernetes.io/name", "", `{"labels":{"app":"y","app.kubernetes.io/name":"x"}}`, "x"},
	{"json:a.b[1].c.d", "", `{"a":{},"a.b":[0,{"c.d":"x"}]}`, "x"},
	{"json:a.b", "", `{"a.bc":1,"ab":2}`, none},
	{"json:a", "", `12:00 [INFO] {"a":""}`, ""},
	{"json:a", "", `{"a":null}`, none},
	{"json:a", "", `{"b":{"a":1}}`, none},
	{"json:a", "", `panic: a {a} went wrong`, none},
	{"logfmt:user", "", "level=info user=ann", "ann"},
	{"logfmt:user", "", `superuser=x msg="a \" user=y" url=/?user=z` + "\t" + `user="ann lee" n=1`, "ann lee"},
	{"logfmt:user", "", "user= n=1", ""},
	{"logfmt:user", "", `dir="C:\\" a=b="c user=ann`, "ann"},
	{"logfmt:user", "", `msg="\\\" user=x"user=a-name-of-some-length`, "a-name-of-some-length"},
	{"logfmt:user", "", `user="cut sho`, "cut sho"},
	{"logfmt:user", "", "user n=1\nuser=ann", none},
	{"ip", "", `192.0.2.1 - - [14/Mar/2026:09:00:01 +0000] "GET /198.51.100.7"`, "192.0.2.1"},
	{"ip", "", "Mar 14 09:00:01 sshd[7]: v1.2.3.4 failed from 192.0.2.1.", "192.0.2.1"},
	{"ip", "", `{"ua":"Chrome/120.0.0.0","peer":"192.0.2.1:443"}`, "192.0.2.1"},
	{"ip", "", "client:192.0.2.1#53", "192.0.2.1"},
	{"ip", "", "IP 192.0.2.1.5353 > 192.0.2.2.53:", "192.0.2.1"},
	{"IP", "", "::FFFF:192.0.2.1 a", "192.0.2.1"},
	{"ip", "", "Face::add [2001:DB8:0:1::7%eth0]:443", "2001:db8:0:1::/64"},
	{"ip", "", "::1 - -", "::/64"},
	{"ip", "", "2026-03-14T09:00:01.250Z 00:11:22:33:44:55 1.2.3", none},
	{"prefix:24,48", "", "SRC=192.0.2.77 DST=198.51.100.7", "192.0.2.0/24"},
	{"prefix: /24, /48", "", "2001:db8:1:2:3:4:5:6", "2001:db8:1::/48"},
	{"prefix:32,128", "", "2001:0db8::0001 a", "2001:db8::1"},
	{`regex:^\S+`, "", "ann logged in", "ann"},
	{`regex:user=(\w+)`, "", "a user=ann, user=bob", "ann"},
	{`regex:user=(\w+)|anonymous`, "", "an anonymous one", "anonymous"},
	{`regex:([^ ]+)$`, "", "a b\nc d", "b"},
	{`regex:^Caused by: (.*)`, "", "oops\nCaused by: rain\n\tat x", "rain"},
	{`regex:a:b`, "", "c", none},
	{"host", "", "https://example.com/a?b#c", "example.com"},
	{"host", "", "HTTP://ann:p@ss@WWW.Example.COM.:8080", "www.example.com"},
	{"host", "", "http://example.com?mail=a@b.org", "example.com"},
	{"host", "", "http://[2001:DB8::1]:80/", "2001:db8::1"},
	{"host", "", "http://BÜCHER.example\xff/", "bücher.example\xff"},
	{"host", "", " example.com:81/login?next=https://other.org", "example.com"},
	{"host", "", "//example.com/a", "example.com"},
	{"host", "", "fetched a/b (http://example.com), 200", "example.com"},
	{"host", "", `{"id":"a/b","url":"https:\/\/example.com\/a"}`, "example.com"},
	{"host", "", "file:///etc/hosts", none},
	{"host", "", "", none},
	{"pattern", "", "2026-03-14 09:00:01,250 user u17 took 12ms", "# # user u# took #ms"},
	{"pattern", "", "t=-1.5 n=1,024 Mar  4 from 10.0.0.1:80", "t=# n=# Mar # from #"},
	{"pattern", "", "req_9f86d081 at 0xFF, deadbeef", "req_# at #, #"},
	{"pattern", "", "id 123e4567-abcd-12d3-face-426614174000 on aa:1b:cc:dd:ee:0f", "id # on #"},
	{"pattern", "", "a bad facade on ec2 and db-12 é", "a bad facade on ec# and db-# é"},
	{"line", "", " a b ", " a b "},
	{"line", "", "", ""},
}

func mustParse(t testing.TB, spec, separator string) *Selector {
	t.Helper()
	s, err := Parse(spec, separator)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func keyOrNone(key []byte, ok bool) string {
	if !ok {
		return none
	}
	return string(key)
}

func TestSelectHoweverTheLineWasSaved(t *testing.T) {
	for _, tt := range selections {
		s := mustParse(t, tt.spec, tt.separator)
		crlf := strings.ReplaceAll(tt.line+"\n", "\n", "\r\n")
		for _, unit := range []string{tt.line, tt.line + "\n", tt.line + "\x00", crlf, "\uFEFF" + crlf} {
			if got := keyOrNone(s.Select([]byte(unit))); got != tt.want {
				t.Errorf("%s of %q is %q, want %q", s, unit, got, tt.want)
			}
		}
	}
}

func TestSelectDoesNotAllocate(t *testing.T) {
	for _, tt := range selections {
		s, unit := mustParse(t, tt.spec, tt.separator), []byte(tt.line)
		pick := s.Func()
		if n := testing.AllocsPerRun(10, func() { pick(unit) }); n > 0 {
			t.Errorf("%s of %q allocates %v times", s, unit, n)
		}
	}
}

func TestJSONEscapesAreUndone(t *testing.T) {
	if got := keyOrNone(mustParse(t, "json:a", "").Select([]byte(`{"a":"\/caf\u00e9"}`))); got != "/café" {
		t.Errorf("got %q", got)
	}
}

func TestDifferentKeysStayDifferent(t *testing.T) {
	for _, tt := range []struct {
		s     *Selector
		units []string
	}{
		{mustParse(t, "json:a", ""), []string{
			`{"a":"\ud800"}`, `{"a":"\ud801"}`, `{"a":"C:\dir"}`, `{"a":"C:\other"}`, `{"a":"x"}`, `{"a":"X"}`, `{"a":"x "}`,
			"{\"a\":\"\xe8\"}", "{\"a\":\"\xe9\"}", `{"a":9007199254740992}`, `{"a":9007199254740993}`,
		}},
		{Join(mustParse(t, "field:1", "|"), mustParse(t, "field:2", "|")), []string{
			"ab|c", "a|bc", "a,b|c", "a|b,c", `a\|b,c`, `a,b\|c`, `a\,b|c`, "abc|", "|abc",
		}},
	} {
		seen := map[string]string{}
		for _, unit := range tt.units {
			key := keyOrNone(tt.s.Select([]byte(unit)))
			if other, ok := seen[key]; ok {
				t.Errorf("%q and %q both have the key %q", other, unit, key)
			}
			seen[key] = unit
		}
	}
}

func TestJoin(t *testing.T) {
	pick := Join(Join(mustParse(t, "host", ""), mustParse(t, "pattern", "")), mustParse(t, "field:3", "")).Func()
	if got := keyOrNone(pick([]byte("HTTP://A.org/12 x,y\n"))); got != `a.org,HTTP://A.org/# x\,y,` {
		t.Errorf("got %q", got)
	}
	if key, ok := Join(mustParse(t, "field:2", ""), mustParse(t, "field:3", "")).Select([]byte("a")); ok {
		t.Errorf("found %q", key)
	}
}

func TestCost(t *testing.T) {
	s := mustParse(t, "field:2", "|")
	for text, want := range map[string]string{
		"0": "0", "1200": "1200", " 1200 ": "1200", "1200.0": "1200", "1.2e3": "1200", "+7": "7",
		"": "finds no cost", "-1": "whole number", "1.5": "whole number", "12ms": "whole number", "NaN": "whole number",
		"Inf": "whole number", "99999999999999999999": "whole number", "1,200": "thousands", "1.000": "thousands",
	} {
		cost, err := s.Cost([]byte("a|" + text + "\r\n"))
		if err == nil && fmt.Sprint(cost) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("the cost of %q is %d, %v; want %s", text, cost, err, want)
		}
	}
}

func TestOnlyBlankFieldsRunOnward(t *testing.T) {
	for separator, want := range map[string]string{"": "c,d e", ",": "d e"} {
		text, _, _ := mustParse(t, "field:2", separator).SelectOnward([]byte("a c,d e\r\n"))
		if string(text) != want {
			t.Errorf("with separator %q got %q, want %q", separator, text, want)
		}
	}
}

func TestMistakesGetHints(t *testing.T) {
	for spec, hint := range map[string]string{
		"":               "use field:N, json:PATH",
		"json:a[]":       "cannot read the path",
		"json:a[-1]":     "cannot read the path",
		"json:a.*.b":     "cannot read the path",
		"json:a.#":       "cannot read the path",
		"json:.a|length": "cannot read the path",
		"json:.a // .b":  "cannot read the path",
		"json:a..b":      "cannot read the path",
		`json:["a`:       "cannot read the path",
		"csv:":           "name or number",
		"user":           "use field:N, json:PATH",
		"2":              "did you mean field:2?",
		"$2":             "did you mean field:2?",
		"field=2":        "did you mean field:2?",
		".level":         "did you mean json:level?",
		"field":          "numbered from 1",
		"field:0":        "numbered from 1",
		"json:.":         "as in json:level",
		"logfmt:user=":   "before the equals sign",
		"line:1":         "no argument",
		"regex:":         "empty",
		"regex:[ERROR":   `put \ before`,
		"regex:*.log":    "any text is .*",
		"regex:(?<=a)":   "no lookaround",
		`regex:(a)\1`:    "backreferences",
	} {
		if _, err := Parse(spec, ""); err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("Parse(%q) = %v, want a mention of %q", spec, err, hint)
		}
	}
}

func FuzzSelect(f *testing.F) {
	for _, tt := range selections {
		f.Add(tt.spec, tt.separator, tt.line)
	}
	f.Fuzz(func(t *testing.T, spec, separator, line string) {
		s, err := Parse(spec, separator)
		if err != nil {
			return
		}
		unit := []byte(line)
		got := keyOrNone(s.Select(unit))
		if buffered := keyOrNone(s.Func()(unit)); buffered != got {
			t.Errorf("Select finds %q, and Func %q", got, buffered)
		}
		if cost, _ := s.Cost(unit); cost < 0 {
			t.Errorf("the cost is %d", cost)
		}
		if string(unit) != line {
			t.Errorf("the unit became %q", unit)
		}
		if n, ok := s.picker.(blankField); ok {
			first, _, _ := cutLine(trim(unit))
			fields, want := strings.FieldsFunc(string(first), func(r rune) bool { return r == ' ' || r == '\t' }), none
			if int(n) <= len(fields) {
				want = fields[n-1]
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func ExampleSelector() {
	pod, _ := Parse("json:kubernetes.pod", "")
	key, ok := pod.Select([]byte(`{"level":"info","kubernetes":{"pod":"web-7"}}` + "\r\n"))
	fmt.Println(string(key), ok)
	// Output: web-7 true
}
