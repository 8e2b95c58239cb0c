package session

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestRefusalsAreToldOnceAsTheyBeginAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notices := make(chan error, 100)
		r := refusals{upstream: func() netip.AddrPort { return netip.AddrPort{} }, notice: func(err error) { notices <- err }}
		for i := range 100 {
			r.sending()
			if i%10 == 0 { // as from another host, which answers once a second
				r.add()
			}
			time.Sleep(100 * time.Millisecond)
		}
		r.add()
		time.Sleep(time.Hour) // silence shows nothing
		if len(notices) != 1 || !errors.Is(<-notices, ErrRefused) {
			t.Fatal("want one notice, that the refusals have begun")
		}
		for range 3 {
			r.sending()
			time.Sleep(refusalWait)
		}
		if len(notices) != 1 || errors.Is(<-notices, ErrRefused) {
			t.Error("want one notice, that they have ended")
		}
	})
}
