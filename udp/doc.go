// Package udp relays datagrams between clients and one upstream server, and
// holds them to a rate on the way. A [Relay] can also emulate a bad [Link], or
// write what it receives to a stream. A [Sender] only sends, in batches.
package udp
