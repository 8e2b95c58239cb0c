package udp

import (
	"fmt"
	"testing"
	"time"
)

func TestDroppedDatagramOpensNoSession(t *testing.T) {
	config := between(newPeer(t, anyPort))
	config.Requests = limited(t, "2/day")
	relay := listen(t, config)
	for range 10 {
		newPeer(t, anyPort).send(relay.Addr(), "hello")
	}
	equal(t, "sessions opened", finish(t, relay, 10).Sessions.Opened, 2)
}

func TestLongestIdleSessionMakesRoom(t *testing.T) {
	server := newPeer(t, anyPort)
	config := between(server)
	config.MaxSessions = 3
	relay := start(t, config)
	talker, listener, idler, newcomer := newPeer(t, anyPort), newPeer(t, anyPort), newPeer(t, anyPort), newPeer(t, anyPort)
	exchange(talker, relay.Addr(), server, "oldest")
	listenerSession := exchange(listener, relay.Addr(), server, "next")
	exchange(idler, relay.Addr(), server, "youngest")

	talker.send(relay.Addr(), "a request keeps a session")
	server.receive()
	server.send(listenerSession, "and so does a reply")
	listener.receive()
	exchange(newcomer, relay.Addr(), server, "no room")

	exchange(talker, relay.Addr(), server, "still here")
	exchange(listener, relay.Addr(), server, "still here")
	equal(t, "sessions", relay.Stats().Sessions, Sessions{Open: 3, Max: 3, Opened: 4, Evicted: 1})
}

func TestEvictionWithinABatchLosesNothing(t *testing.T) {
	server := newPeer(t, anyPort)
	config := between(server)
	config.MaxSessions = 1
	relay := listen(t, config)
	clients := []*peer{newPeer(t, anyPort), newPeer(t, anyPort), newPeer(t, anyPort)}
	for i := range 30 {
		clients[i/2%3].send(relay.Addr(), fmt.Sprint(i))
	}
	serve(t, relay)
	for i := range 30 {
		server.expect(fmt.Sprint(i))
	}
	equal(t, "sessions", relay.Stats().Sessions, Sessions{Open: 1, Max: 1, Opened: 15, Evicted: 14})
}

func TestIdleSessionsEnd(t *testing.T) {
	server, client := newPeer(t, anyPort), newPeer(t, anyPort)
	config := between(server)
	config.Idle = 30 * time.Millisecond
	relay := start(t, config)
	for round := range int64(2) {
		sent := time.Now()
		client.send(relay.Addr(), "hello")
		server.expect("hello")
		stats := await(t, relay, func(s Stats) bool { return s.Sessions.Open == 0 })
		if lived := time.Since(sent); lived < config.Idle {
			t.Errorf("the session ended after %v", lived)
		}
		equal(t, "sessions", stats.Sessions, Sessions{Max: stats.Sessions.Max, Opened: round + 1})
	}
}
