package udp_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/udp"
)

// Each address may send two datagrams an hour.
func Example() {
	server, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	verdicts := make(chan string, 3)
	relay, err := udp.Listen(context.Background(), udp.Config{
		Listen: udp.Addr{Host: "127.0.0.1"},
		To:     udp.Addr{Host: "127.0.0.1", Port: server.LocalAddr().(*net.UDPAddr).AddrPort().Port()},
		Requests: udp.Rules{
			Config: shaper.Config{Limits: []shaper.Limit{{Count: 2, Period: time.Hour}}},
			Key:    udp.ByIP,
		},
		Hooks: udp.Hooks{
			Forwarded: func(_ time.Time, _ udp.Direction, d udp.Datagram) {
				verdicts <- fmt.Sprintf("%s: forwarded", d.Payload)
			},
			Dropped: func(_ time.Time, _ udp.Direction, d udp.Datagram, why shaper.Reason) {
				verdicts <- fmt.Sprintf("%s: dropped (%s)", d.Payload, why)
			},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer relay.Close()
	go func() {
		if err := relay.Serve(context.Background()); err != nil {
			log.Print(err)
		}
	}()

	client, err := net.Dial("udp", relay.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	for _, payload := range []string{"one", "two", "three"} {
		fmt.Fprint(client, payload)
		fmt.Println(<-verdicts)
	}
	// Output:
	// one: forwarded
	// two: forwarded
	// three: dropped (rate)
}
