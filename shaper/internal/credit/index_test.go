package credit

import (
	"math/rand/v2"
	"testing"
)

func TestKeysThatShareHalfAHashStayApart(t *testing.T) {
	var x index[int]
	x.add(1<<32 | 7)
	if k, _ := x.find(2<<32 | 7); k != nil {
		t.Error("one key was found under another's hash")
	}
}

// The hashes have few low halves, so that their searches cross all the time.
func TestReusingAKeyHidesNoOther(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	hash := func() uint64 { return random.Uint64()<<32 | uint64(uint32(random.IntN(40)-20)) }
	var x index[int]
	var keys []*Key[int]
	for range 30 {
		keys = append(keys, x.add(hash()))
	}
	for step := range 1000 {
		x.rehash(keys[random.IntN(len(keys))], hash())
		for _, k := range keys {
			if found, _ := x.find(k.id); found != k {
				t.Fatalf("step %d: key %x is lost", step, k.id)
			}
		}
	}
}
