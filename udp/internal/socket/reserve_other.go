//go:build !linux

package socket

// Reserve makes room for n descriptors, where that would otherwise hold up traffic.
func Reserve(int) {}
