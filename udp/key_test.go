package udp

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

func TestAddressKeys(t *testing.T) {
	for _, c := range []struct{ key, from, want string }{
		{"ip", "192.0.2.7:5000", "192.0.2.7"},
		{"IP", "[::ffff:192.0.2.7]:5000", "192.0.2.7"},
		{"ip", "[2001:db8:1:2:3:4:5:6]:5000", "2001:db8:1:2::/64"},
		{"flow", "192.0.2.7:5000", "192.0.2.7:5000 to 192.0.2.1:53"},
		{"prefix:24,48", "192.0.2.7:5000", "192.0.2.0/24"},
		{"prefix:/24, /48", "[2001:db8:1:2::6]:5000", "2001:db8:1::/48"},
		{"prefix:0,128", "192.0.2.7:5000", "0.0.0.0/0"},
		{"prefix:0,128", "[2001:db8::6]:5000", "2001:db8::6"},
	} {
		key, err := ParseKey(c.key)
		if err != nil {
			t.Fatal(err)
		}
		d := Datagram{From: netip.MustParseAddrPort(c.from), To: netip.MustParseAddrPort("192.0.2.1:53")}
		if got := string(key(nil, d)); got != c.want {
			t.Errorf("%s of %s = %q, want %q", c.key, c.from, got, c.want)
		}
	}
}

func TestParseKeyTellsMistakesFromOtherKinds(t *testing.T) {
	for _, text := range []string{"prefix", "prefix:24", "prefix:33,64", "prefix:24,129", "prefix:-1,64", "prefix:a,b"} {
		if _, err := ParseKey(text); err == nil || !strings.Contains(err.Error(), "prefix:24,48") {
			t.Errorf("ParseKey(%q) = %v, want an example", text, err)
		}
	}
	for _, text := range []string{"", "field:1", "ip:24"} {
		if _, err := ParseKey(text); !errors.Is(err, ErrUnknownKey) {
			t.Errorf("ParseKey(%q) = %v, want ErrUnknownKey", text, err)
		}
	}
}
