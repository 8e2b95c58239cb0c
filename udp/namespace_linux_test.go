package udp

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/throttle/throttle/shaper"
)

// inOwnNetwork reports whether this process has a network namespace of its own.
// If not, it runs the test again in one that has.
func inOwnNetwork(t *testing.T) bool {
	const marker = "UDP_TEST_IN_NAMESPACE"
	if os.Getenv(marker) != "" {
		ip(t, "link set lo up")
		return true
	}
	if _, err := exec.LookPath("ip"); err != nil {
		t.Skip("needs the ip program of iproute2")
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	output, err := child.CombinedOutput()
	switch {
	case errors.As(err, new(*exec.ExitError)):
		t.Fatalf("in the namespace:\n%s", output)
	case err != nil || strings.Contains(string(output), "--- SKIP"):
		t.Skipf("needs a network namespace: %v\n%s", err, output)
	}
	return false
}

func ip(t *testing.T, commands ...string) {
	t.Helper()
	batch := exec.Command("ip", "-batch", "-")
	batch.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := batch.CombinedOutput(); err != nil {
		t.Skipf("cannot set up the network: %v: %s", err, output)
	}
}

// addLAN makes an interface, lan, on which no other host answers.
func addLAN(t *testing.T) {
	ip(t, "link add lan type veth peer name far", "link set far up", "link set lan up")
}

func TestReplyFromALinkLocalAddressReachesAGlobalClient(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	addLAN(t)
	ip(t, "address add fe80::1/64 dev lan nodad", "address add 2001:db8::1/64 dev lan nodad")
	server, client := newPeer(t, anyPort), newPeer(t, "[2001:db8::1]:0")
	relay := start(t, Config{To: addrOf(server.addr())})
	linkLocal := netip.MustParseAddr("fe80::1%lan")
	client.send(netip.AddrPortFrom(linkLocal, relay.Addr().Port()), "question")
	server.send(server.expect("question"), "answer")
	equal(t, "the reply's source", client.expect("answer").Addr(), linkLocal)
}

func leave100Ports(t *testing.T) {
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("40000 40099"), 0); err != nil {
		t.Skipf("cannot narrow the range of ports: %v", err)
	}
}

func TestFullCapReturnsWhenOthersGiveThePortsBack(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	leave100Ports(t)
	server := newPeer(t, "127.0.0.1:1000")
	config := between(server)
	config.Listen.Port = 1001
	relay := start(t, config)
	full := relay.Stats().Sessions.Max
	var others []*peer
	for range 100 {
		others = append(others, newPeer(t, anyPort))
	}
	others[0].send(relay.Addr(), "no port for this")
	await(t, relay, func(s Stats) bool { return s.Requests.DroppedBy[shaper.ReasonSend] == 1 })
	for _, other := range others[2:] {
		other.Close()
	}
	await(t, relay, func(s Stats) bool {
		others[0].send(relay.Addr(), "one")
		others[1].send(relay.Addr(), "two")
		return s.Sessions.Max == full && s.Sessions.Open == 2
	})
}

func TestRunningOutOfPortsLowersTheCapAndLeavesSome(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	leave100Ports(t)
	server, quiet := newPeer(t, "127.0.0.1:1000"), newPeer(t, "127.0.0.1:1001")
	notices := make(chan error, 10)
	config := between(server)
	config.Listen.Port = 1002
	config.Notice = func(err error) { notices <- err }
	relay := start(t, config)
	session := exchange(quiet, relay.Addr(), server, "first")
	for i := range 100 {
		exchange(newPeer(t, fmt.Sprintf("127.0.0.1:%d", 2000+i)), relay.Addr(), server, "newcomer")
		equal(t, "the quiet client's session", exchange(quiet, relay.Addr(), server, "again"), session)
	}
	if len(notices) != 1 || !errors.Is(<-notices, ErrNoPorts) {
		t.Error("want one notice, that ports ran out")
	}
	equal(t, "sessions", relay.Stats().Sessions, Sessions{Open: 50, Max: 50, Opened: 101, Evicted: 51})
	for range 50 {
		newPeer(t, anyPort) // another program
	}
}
