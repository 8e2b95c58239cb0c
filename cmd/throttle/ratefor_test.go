package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func parseRateFor(values ...string) (string, error) {
	var r rateFor
	for _, value := range values {
		if err := r.set(value); err != nil {
			return "", err
		}
	}
	limits, err := r.limits()
	return fmt.Sprint(limits), err
}

func TestRateForCutsWhereTheLimitBegins(t *testing.T) {
	for pairs, want := range map[string]string{
		"a=5/s":                  "map[a:[5/s]]",
		"user=bob=5/s,burst=9":   "map[user=bob:[5/s,burst=9]]",
		"@home=unlimited":        "map[@home:[unlimited]]",
		`" a"=5/s|""=1/s`:        "map[:[1/s]  a:[5/s]]",
		"a=5/s|a=100/h|a = 5/s ": "map[a:[5/s 100/h]]",
		"fd00::/8=1/s":           "map[fd00::/8:[1/s]]",
	} {
		if got, err := parseRateFor(strings.Split(pairs, "|")...); got != want {
			t.Errorf("%s gives %s, %v; want %s", pairs, got, err, want)
		}
	}
	for _, pairs := range []string{"a", "5/s", "=5/s", "a=", "a=1M", "a=5/s|a=9/s", "a=5/s|a=unlimited", "@missing"} {
		if got, err := parseRateFor(strings.Split(pairs, "|")...); err == nil {
			t.Errorf("%s gives %s, want an error", pairs, got)
		}
	}
}

func TestRateForReadsFilesAsTheyAreSaved(t *testing.T) {
	const clean = "map[ann:[5/s,burst=9] bob:[unlimited]]"
	for text, want := range map[string]string{
		"ann=5/s,burst=9\nbob=unlimited\n":                             clean,
		"\ufeff# Tenants\r\n\r\n ann = 5/s,burst=9\t\r\nbob=Unlimited": clean,
		"\"ann=5/s,burst=9\"\rbob=\"unlimited\"\r":                     clean,
		"Tenants\nann=5/s\n":                                           "line 1: want KEY=LIMIT",
		"ann=5/s\r\nbob,9/s\r\n":                                       "line 2: want KEY=LIMIT",
		"\xff\xfea\x00=\x005\x00/\x00s\x00":                            "UTF-16",
	} {
		path := filepath.Join(t.TempDir(), "rates")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := parseRateFor("@" + path); !strings.Contains(fmt.Sprint(got, err), want) {
			t.Errorf("%q gives %s, %v; want %s", text, got, err, want)
		}
	}
}

func FuzzRateForFile(f *testing.F) {
	f.Add("# title\r\n\"a=b\"=5/s,burst=9\nc=unlimited")
	f.Fuzz(func(t *testing.T, text string) {
		r := newRateTable(keySpelling{keys: []string{"host"}})
		if r.addFile(text) == nil && len(r.limits) > strings.Count(text, "=") {
			t.Errorf("more keys than pairs: %v", r.limits)
		}
	})
}

func TestRateForSpellsNamesAsKeysAre(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ keys, typed, want string }{
		{"host", "Img.Example.", "img.example"},
		{"host", "*.Example", "*.example"},
		{"host", "2001:DB8::1", "2001:db8::1"},
		{"field:1 host", "Ann,Img.Example", "Ann,img.example"},
		{"field:1 host", "*.Example", "*.example"},
		{"line", "Ann", "Ann"},
		{"line", "/api/1", "/api/1"},
		{"line", `"a*b"`, "a*b"},
		{"host", "https://img.example", refused},
		{"host", "img.example:8080", refused},
		{"line", "a*b", refused},
		{"line", "*a*", "*a*"},
		{"line", "10.0.0.5/8", refused},
		{"ip field:2", "10.0.0.0/8", refused},
		{"ip field:2", "10.0.0.1,*", "10.0.0.1,*"},
		{"ip", "ann", refused},
		{"ip", "::ffff:10.0.0.0/104", "10.0.0.0/8"},
		{"ip", "192.0.2.1/32", "192.0.2.1"},
		{"ip", "2001:db8::1", refused},
		{"prefix:24,48", "192.0.2.0/25", refused},
		{"prefix:24,48", "192.0.0.0/16", "192.0.0.0/16"},
		{"udp ip", "[2001:DB8::1]", "2001:db8::1"},
		{"udp ip field:2", "10.0.0.0/8", "10.0.0.0/8"},
		{"udp flow", "192.0.2.1:53", refused},
		{"udp ip", "fe80::1%eth0", refused},
		{"line", "192.0.2.0/33", refused},
		{"line", "192.0.2/24", refused},
		{"line", "192.0.2.0/255.255.255.0", refused},
		{"line", "2001:db8::/129", refused},
	} {
		keys, ofDatagrams := strings.CutPrefix(c.keys, "udp ")
		spelling := keySpelling{strings.Fields(keys), ofDatagrams}
		if got, err := spelling.nameOf(c.typed); got != c.want || (err != nil) != (c.want == refused) {
			t.Errorf("under --key %s, %s is %q, %v; want %q", c.keys, c.typed, got, err, c.want)
		}
	}
}
