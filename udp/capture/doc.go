// Package capture reads and writes packet captures, and applies limits to the
// UDP datagrams in them.
//
// A [Recorder] saves live datagrams as pcap without holding up its caller.
package capture
