package main

import (
	"fmt"
	"math"
	"os/exec"
	"regexp"
)

func init() {
	suites["udp-clients"] = udpSuite("the relay between real clients and servers: dnsperf, sockperf and iperf", func(b udpBench) {
		b.dns()
		b.roundTrip()
		b.iperf()
	})
}

// An exchange is a server and its client. Each command has a %d for its port.
type exchange struct {
	server, client string
	figures        string // a pattern, whose groups take numbers from the client's report
}

// through runs an exchange with a relay in the middle, and also returns the relay's CPU seconds.
func (b udpBench) through(r relay, e exchange) (figures []float64, cpuSeconds float64) {
	far := startUDP(nil, func(port int) *exec.Cmd { return b.onCore(b.loadCore, fmt.Sprintf(e.server, port)) })
	defer far.stop()
	near := b.startRelay(r, far.port, nil)
	defer near.stop()
	before := near.cpu()
	report := output(b.onCore(b.loadCore, fmt.Sprintf(e.client, near.port)))
	used := near.cpu() - before
	found := regexp.MustCompile(e.figures).FindStringSubmatch(report)
	if found == nil {
		failf("%s gave no figures:\n%s", e.client, report)
	}
	return numbers(found[1:]), used.Seconds()
}

// dnsdistRelay judges each query by its address, and asks nobody but dnsmasq.
func (b udpBench) dnsdistRelay(from, to int) string {
	return "dnsdist --supervised --disable-syslog -C " + b.write("dnsdist.conf", fmt.Appendf(nil, `
		setSecurityPollSuffix("")
		setLocal("127.0.0.1:%d")
		newServer({address="127.0.0.1:%d"}):setUp()
		addAction(MaxQPSIPRule(1000000000), DropAction())
	`, from, to))
}

// dnsmasq answers every name by itself, on loopback.
const dnsmasq = "dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --log-facility=- --no-resolv --no-hosts " +
	"--bind-interfaces --listen-address=127.0.0.1 --address=/#/192.0.2.1 --port %d"

func (b udpBench) dns() {
	if !b.has("dnsperf") || !b.has("dnsmasq") || !b.has("dnsdist") {
		return
	}
	dnsperf := "dnsperf -s 127.0.0.1 -p %d -c 50 -l 1.5 -t 1 -d " + b.write("queries", []byte("www.example.test A\n"))
	for _, load := range []struct {
		work, flags string
		efficiency  target
	}{
		{"DNS, 50 clients flat out", "", timesPeer(1)},
		{"DNS, 10,000 queries a second", " -Q 10000", target{}},
	} {
		e := exchange{dnsmasq, dnsperf + load.flags, `(?s)Queries completed: +(\d+).*Average Latency \(s\): +([\d.]+)`}
		var ours, theirs []float64 // latencies, from the same runs
		efficiency := func(r relay, latencies *[]float64) func() float64 {
			return func() float64 {
				figures, cpuSeconds := b.through(r, e)
				*latencies = append(*latencies, figures[1]*1e6)
				return figures[0] / cpuSeconds
			}
		}
		b.compare(row{work: load.work, unit: perCPUSecond, target: load.efficiency},
			efficiency(throttleRelay(unreached+"--key ip"), &ours), side{"dnsdist", efficiency(b.dnsdistRelay, &theirs)})
		if ours != nil {
			b.add(row{load.work + ", mean latency", microseconds, percentile(ours, 50), "dnsdist", percentile(theirs, 50), timesPeer(1)})
		}
	}
}

func (b udpBench) roundTrip() {
	if !b.has("sockperf") {
		return
	}
	e := exchange{"sockperf server -i 127.0.0.1 -p %d", "sockperf ping-pong -i 127.0.0.1 -p %d -t 1 --mps 1000 --full-rtt", `percentile 50\.000 = +([\d.]+)`}
	median := func(r relay) func() float64 {
		return func() float64 {
			figures, _ := b.through(r, e)
			return figures[0]
		}
	}
	b.compare(row{work: "median round trip at 1000/s", unit: microseconds, target: timesPeer(1)}, median(throttleRelay(unreached)), b.nginx(median)...)
}

func (b udpBench) iperf() {
	r := row{work: "`iperf -u -b 100M` through 20Mbit/s, error of the rate", unit: lessIsBetter("%"), target: atMost(1)}
	if !b.wants(r.work) || !b.has("iperf") {
		return
	}
	kbits, _ := b.through(throttleRelay("--rate 20Mbit/s --queue 100"),
		exchange{"iperf -s -u -B 127.0.0.1 -p %d", "iperf -c 127.0.0.1 -p %d -u -b 100M -t 5 -f k", `(?s)Server Report.*? ([\d.]+) Kbits/sec`})
	r.ours = math.Abs(kbits[0]/20_000-1) * 100
	b.add(r)
}
