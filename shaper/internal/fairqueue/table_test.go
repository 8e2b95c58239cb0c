package fairqueue

import "testing"

func TestKeysThatShareHalfAHashStayApart(t *testing.T) {
	table := NewTable[int](10, 0)
	table.Add(1<<32|7, 0, 0)
	if table.Get(2<<32|7) != nil {
		t.Error("one key was found under another's hash")
	}
}
