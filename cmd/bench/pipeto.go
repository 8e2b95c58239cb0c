package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

func init() {
	register("pipe-to", "lines sent as datagrams, to a socket that is never read", linesToDatagrams)
}

var metricLines = corpus{"metrics", func(w *bufio.Writer, s *source) int {
	n, _ := fmt.Fprintf(w, "app.api.host%03d.requests.latency:%04d|ms\n", s.IntN(1000), s.IntN(10000))
	return n
}}

// listenInVain opens a port, so that datagrams sent there are not refused. No
// reader could keep up with the faster senders, so none is given one.
func listenInVain() (conn *net.UDPConn, port int, err error) {
	if conn, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
		return nil, 0, err
	}
	return conn, conn.LocalAddr().(*net.UDPAddr).Port, nil
}

func linesToDatagrams(b *bench) error {
	sink, port, err := listenInVain()
	if err != nil {
		return err
	}
	defer sink.Close()
	for _, c := range []struct {
		work      string
		corpus    corpus
		mb, ratio float64
	}{
		{"lines of one length", metricLines, 15, 2},
		{"an access log", accessLog, 60, 1},
	} {
		name, err := b.input(c.corpus, c.mb)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(filepath.Join(b.dir, name))
		if err != nil {
			return err
		}
		err = b.race(row{work: c.work, unit: moreIsBetter("lines/s"), target: timesPeer(c.ratio)}, float64(bytes.Count(data, []byte{'\n'})),
			fmt.Sprintf("throttle -r %s --to %d %s", "1000000000/s", port, name),
			peer{"logger", fmt.Sprintf("logger -d -n 127.0.0.1 -P %d -f %s", port, name)},
			peer{"gawk", fmt.Sprintf(`gawk '{ printf "%%s", $0 |& "/inet/udp/0/127.0.0.1/%d" }' %s`, port, name)})
		if err != nil {
			return err
		}
	}
	return nil
}
