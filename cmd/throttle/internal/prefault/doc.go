// Package prefault is imported for its effect, which is a quicker start.
//
// Package layers of gopacket fills two tables of 2.5 MiB as it initialises, in
// every run, and most of that time goes on page faults. This package has the
// kernel map the tables all at once. It is initialised first because it needs
// only package syscall, and layers needs packages that come after that.
package prefault
