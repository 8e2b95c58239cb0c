package udp

import (
	"errors"
	"slices"
	"testing"
)

func TestSenderKeepsOrderAndReportsWhatIsTooLarge(t *testing.T) {
	server := newPeer(t, anyPort)
	sender, err := Dial(t.Context(), SenderConfig{To: addrOf(server.addr())})
	must(t, err)
	defer sender.Close()
	most := sender.MaxPayload()
	var payloads [][]byte
	for i, size := range []int{10, 10, 0, most + 1, most, 5} {
		payloads = append(payloads, []byte(pattern(i, size)))
	}
	var failed []int
	sender.Send(payloads, func(i int, _ error) { failed = append(failed, i) })
	if !slices.Equal(failed, []int{3}) {
		t.Fatalf("these failed: %v", failed)
	}
	for _, payload := range slices.Delete(payloads, 3, 4) {
		server.expect(string(payload))
	}
}

func TestSenderTellsOfRefusals(t *testing.T) {
	notices := make(chan error, 1)
	sender, err := Dial(t.Context(), SenderConfig{To: addrOf(vacantAddr(t)), Notice: func(err error) { notices <- err }})
	must(t, err)
	defer sender.Close()
	sender.Send([][]byte{[]byte("hello")}, func(_ int, err error) { t.Error(err) })
	if err := <-notices; !errors.Is(err, ErrRefused) {
		t.Errorf("the notice is %v", err)
	}
	equal(t, "refusals", sender.Refusals(), 1)
}
