// Package udp relays datagrams between clients and one upstream server, and
// holds them to a rate on the way.
package udp
