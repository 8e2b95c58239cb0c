// Package capture reads and writes packet captures, and applies limits to the
// UDP datagrams in them.
//
// [Scan] lists the datagrams of a capture, a [Filter] shapes them on the capture's
// own clock, and a [Replay] sends them again in real time. A [Recorder] saves live
// datagrams without holding up its caller.
package capture
