package prefault

import (
	"syscall"
	"unsafe"
)

// Importing layers would initialise it first, so its tables are found by name.
var (
	//go:linkname ethernetTypes github.com/google/gopacket/layers.EthernetTypeMetadata
	ethernetTypes byte
	//go:linkname pppTypes github.com/google/gopacket/layers.PPPTypeMetadata
	pppTypes byte
)

const (
	tableSize     = 65536 * 5 * unsafe.Sizeof(uintptr(0))
	populateWrite = 23 // MADV_POPULATE_WRITE
)

// tables is where both begin: the linker sorts variables by size, so they lie side by side.
func tables() uintptr {
	return min(uintptr(unsafe.Pointer(&ethernetTypes)), uintptr(unsafe.Pointer(&pppTypes)))
}

func init() {
	page := tables() &^ uintptr(syscall.Getpagesize()-1)
	for _, advice := range []uintptr{syscall.MADV_HUGEPAGE, populateWrite} {
		// Advice changes no memory, and may be refused.
		_, _, _ = syscall.RawSyscall(syscall.SYS_MADVISE, page, 2*tableSize, advice)
	}
}
