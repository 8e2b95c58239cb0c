package udp

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

// openDescriptors leaves out timers, which the whole process pools, and what has closed since it was listed.
func openDescriptors(t *testing.T) (n int) {
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	for _, entry := range entries {
		if kind, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil && kind != "anon_inode:[timerfd]" {
			n++
		}
	}
	return n
}

func limitDescriptors(t *testing.T, most int) {
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(most), Max: before.Max}))
	t.Cleanup(func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before)) })
}

func TestSessionsAreCappedBelowTheDescriptorLimit(t *testing.T) {
	limitDescriptors(t, 164)
	server := newPeer(t, anyPort)
	relay := start(t, between(server))
	for i := range 250 {
		client := newPeer(t, fmt.Sprintf("127.0.1.%d:0", i+1))
		exchange(client, relay.Addr(), server, "hello")
		client.Close()
	}
	equal(t, "sessions", relay.Stats().Sessions, Sessions{Open: 100, Max: 100, Opened: 250, Evicted: 150})
}

func TestSessionsMakeRoomWhenDescriptorsRunOutAnyway(t *testing.T) {
	server := newPeer(t, anyPort)
	relay := start(t, between(server))
	clients := make([]*peer, 50)
	for i := range clients {
		clients[i] = newPeer(t, anyPort)
	}
	limitDescriptors(t, openDescriptors(t)+30)
	for _, client := range clients {
		exchange(client, relay.Addr(), server, "hello")
	}
	if s := relay.Stats().Sessions; s.Opened != 50 || s.Evicted == 0 || s.Open+s.Evicted != 50 {
		t.Errorf("sessions: %+v", s)
	}
}

func TestNoDescriptorOutlivesCloseOrAFailedListen(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	before := openDescriptors(t)
	config := between(server)
	config.Requests = limited(t, "500/s,leaky")
	relay := listen(t, config)
	for range 100 {
		client.send(relay.Addr(), "hello")
	}
	for _, bad := range []Config{{Listen: addrOf(relay.Addr()), To: config.To}, {Listen: config.Listen, To: Addr{"name.test", 53}, Resolver: new(fakeResolver)}} {
		if _, err := Listen(t.Context(), bad); err == nil {
			t.Fatalf("%+v was accepted", bad)
		}
	}
	finish(t, relay, 100)
	equal(t, "open descriptors", openDescriptors(t), before)
}
