package main

import (
	"bytes"
	"fmt"
	"net"
)

func init() {
	suites["pipe"] = suite{about: "throughput when the limit is never reached", run: func(b *bench) {
		throughput(b)
		linesToDatagrams(b)
	}}
}

var megabytesPerSecond = moreIsBetter("MB/s")

// logMB is large enough that starting up is little of the fastest run.
const logMB = 500

func throughput(b *bench) {
	log := b.input(accessLog, logMB)
	const fromPipe, fromFile = "cat %[2]s | %[1]s | cat", "%[1]s < %[2]s | cat"
	const ourLines, pvLines = "throttle -r 1000000000/s", "pv -q -l -L 1000000000"
	const ourBytes, pvBytes = "throttle -r 1000GB/s", "pv -q -L 1000G"
	for _, c := range []struct {
		unit, shape, ours, pv string
		ratio                 float64
	}{
		{"lines", fromPipe, ourLines, pvLines, 2},
		{"bytes", fromPipe, ourBytes, pvBytes, 2.5},
		{"lines", fromFile, ourLines, pvLines, 2.5},
		{"bytes", fromFile, ourBytes, pvBytes, 4},
	} {
		r := row{work: fmt.Sprintf("`"+c.shape+"`, %[3]s", "X", "log", c.unit), unit: megabytesPerSecond, target: timesPeer(c.ratio)}
		b.compareScripts(r, logMB, fmt.Sprintf(c.shape, c.ours, log), peer{"pv", fmt.Sprintf(c.shape, c.pv, log)})
	}
	// The neighbours in those pipelines set a ceiling that no filter can pass by much.
	b.compare(row{work: "`cat log | cat`, with no filter at all", unit: megabytesPerSecond}, b.speedOf(logMB, "cat "+log+" | cat"))
}

// linesToDatagrams sends to a port that is open, so that nothing is refused, but
// is never read: no reader could keep up with the faster sender.
func linesToDatagrams(b *bench) {
	sink := listenUDP()
	defer sink.Close()
	port := sink.LocalAddr().(*net.UDPAddr).Port
	for _, c := range []struct {
		work      string
		corpus    corpus
		mb, ratio float64
	}{
		{"lines of one length to datagrams", metricLines, 15, 2},
		{"an access log to datagrams", accessLog, 60, 1},
	} {
		name := b.input(c.corpus, c.mb)
		b.compareScripts(row{work: c.work, unit: moreIsBetter("lines/s"), target: timesPeer(c.ratio)}, float64(bytes.Count(b.read(name), newline)),
			fmt.Sprintf("throttle -r 1000000000/s --to %d %s", port, name),
			peer{"gawk", fmt.Sprintf(`gawk '{ printf "%%s", $0 |& "/inet/udp/0/127.0.0.1/%d" }' %s`, port, name)})
	}
}

func listenUDP() *net.UDPConn {
	return must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
}

func listenTCP() *net.TCPListener {
	return must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
}
