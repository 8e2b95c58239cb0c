package prefault

import (
	"testing"
	"unsafe"

	"github.com/google/gopacket/layers"
)

func TestTheTablesAreWhereWeThink(t *testing.T) {
	ethernet, ppp := uintptr(unsafe.Pointer(&layers.EthernetTypeMetadata)), uintptr(unsafe.Pointer(&layers.PPPTypeMetadata))
	if min(ethernet, ppp) != tables() || max(ethernet, ppp) != tables()+tableSize || unsafe.Sizeof(layers.PPPTypeMetadata) != tableSize {
		t.Errorf("the tables are at %#x and %#x, not side by side from %#x", ethernet, ppp, tables())
	}
}
