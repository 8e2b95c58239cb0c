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
	{"json:a", "", `12:00 [INFO] {"a":""}`, ""},
	{"json:a", "", `{"a":null}`, none},
	{"json:a", "", `{"b":{"a":1}}`, none},
	{"json:a", "", `panic: a {a} went wrong`, none},
	{"logfmt:user", "", "level=info user=ann", "ann"},
	{"logfmt:user", "", `superuser=x msg="a \" user=y" url=/?user=z` + "\t" + `user="ann lee" n=1`, "ann lee"},
	{"logfmt:user", "", "user= n=1", ""},
	{"logfmt:user", "", `user="cut sho`, "cut sho"},
	{"logfmt:user", "", "user n=1\nuser=ann", none},
	{`regex:^\S+`, "", "ann logged in", "ann"},
	{`regex:user=(\w+)`, "", "a user=ann, user=bob", "ann"},
	{`regex:user=(\w+)|anonymous`, "", "an anonymous one", "anonymous"},
	{`regex:([^ ]+)$`, "", "a b\nc d", "b"},
	{`regex:^Caused by: (.*)`, "", "oops\nCaused by: rain\n\tat x", "rain"},
	{`regex:a:b`, "", "c", none},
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
		if n := testing.AllocsPerRun(10, func() { s.Select(unit) }); n > 0 {
			t.Errorf("%s of %q allocates %v times", s, unit, n)
		}
	}
}

func TestJSONEscapesAreUndone(t *testing.T) {
	if got := keyOrNone(mustParse(t, "json:a", "").Select([]byte(`{"a":"\/caf\u00e9"}`))); got != "/café" {
		t.Errorf("got %q", got)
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
		"":             "use field:N, json:PATH",
		"host":         "use field:N, json:PATH",
		"2":            "did you mean field:2?",
		"$2":           "did you mean field:2?",
		"field=2":      "did you mean field:2?",
		".level":       "did you mean json:level?",
		"field":        "numbered from 1",
		"field:0":      "numbered from 1",
		"json:.":       "as in json:level",
		"logfmt:user=": "before the equals sign",
		"line:1":       "no argument",
		"regex:":       "empty",
		"regex:[ERROR": `put \ before`,
		"regex:*.log":  "any text is .*",
		"regex:(?<=a)": "no lookaround",
		`regex:(a)\1`:  "backreferences",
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
