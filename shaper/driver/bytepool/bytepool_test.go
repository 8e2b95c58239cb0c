package bytepool_test

import (
	"bytes"
	"testing"

	"github.com/throttle/throttle/shaper/driver/bytepool"
)

func TestCopiesAreWholeAndTheirSizeIsKnown(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 7000)
	for n := 0; n <= len(data); n += 1 + n/50 {
		kept, size := bytepool.Copy(data[:n]), bytepool.Size(n)
		if !bytes.Equal(kept, data[:n]) || n > 0 && &kept[0] == &data[0] {
			t.Fatalf("%d bytes were not copied", n)
		}
		if n <= 64<<10 && int64(cap(kept)) != size || size > int64(n+max(15, n/8)) {
			t.Fatalf("%d bytes take %d, and Size says %d", n, cap(kept), size)
		}
		bytepool.Release(kept)
	}
}
