package match

import "testing"

func TestTheNarrowestNameWins(t *testing.T) {
	names := map[string]string{}
	for _, name := range []string{
		"ann", "a*", "ann*", "*.example.com", "*.img.example.com", "*bot*",
		"10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "192.0.2.9/24", "2001:DB8::/32", "2001:DB8::5", "::ffff:198.51.100.0/120",
	} {
		names[name] = name
	}
	table := New(names)
	for key, want := range map[string]string{
		"ann": "ann", "anna": "ann*", "al": "a*", "bob": "", "": "", "Ann": "",
		"www.example.com": "*.example.com", "a.img.example.com": "*.img.example.com", "example.com": "", "x.example.com.evil": "",
		"robots": "*bot*", "bot": "*bot*",
		"10.9.9.9": "10.0.0.0/8", "10.1.9.9": "10.1.0.0/16", "10.1.2.3:53": "10.1.2.3", "::ffff:10.1.2.3": "10.1.2.3", "11.0.0.1": "",
		"10.1.2.0/24": "10.1.0.0/16", "10.0.0.0/7": "", "192.0.2.1": "192.0.2.9/24", "198.51.100.7": "::ffff:198.51.100.0/120",
		"2001:db8::5": "2001:DB8::5", "[2001:db8::6]:53": "2001:DB8::/32", "2001:db8::/64": "2001:DB8::/32", "2001:db8::6%eth0": "2001:DB8::/32",
	} {
		if got, _ := table.Find(key); got != want {
			t.Errorf("%q matches %q, want %q", key, got, want)
		}
	}
}
