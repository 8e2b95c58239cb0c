package main

import "testing"

func FuzzParseNetwork(f *testing.F) {
	for text, want := range map[string]string{
		"10.0.0.0/8":          "10.0.0.0/8",
		" 192.0.2.1":          "192.0.2.1/32",
		"[2001:DB8::1]":       "2001:db8::1/128",
		"::ffff:10.0.0.0/104": "10.0.0.0/8",
		"10.0.0.5/8":          "",
		"fe80::1%eth0":        "",
		"192.0.2.1:53":        "",
	} {
		if got, err := parseNetwork(text); (err == nil) != (want != "") || err == nil && got.String() != want {
			f.Errorf("%q gives %v, %v", text, got, err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := parseNetwork(text); err == nil && (!got.IsValid() || got != got.Masked() || got.Addr().Is4In6()) {
			t.Errorf("%q gives %v", text, got)
		}
	})
}
