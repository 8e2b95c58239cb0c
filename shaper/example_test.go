package shaper_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/throttle/throttle/shaper"
)

// Packets come five a second at a bucket that earns two. This example supplies
// the times; a live program calls Handle and leaves out CallerClock.
func Example() {
	forward := func(packet int) { fmt.Println("forwarded", packet) }
	drop := func(packet int) { fmt.Println("dropped", packet) }
	bucket, err := shaper.NewTokenBucket(2, time.Second, forward, drop, shaper.CallerClock())
	if err != nil {
		log.Fatal(err)
	}
	now := time.Now()
	for packet := range 6 {
		bucket.HandleAt(now, packet)
		now = now.Add(200 * time.Millisecond)
	}
	// Output:
	// forwarded 0
	// forwarded 1
	// dropped 2
	// forwarded 3
	// dropped 4
	// forwarded 5
}

func ExampleNewLeakyBucket() {
	bucket, err := shaper.NewLeakyBucket(100, time.Second, func(word string) { fmt.Println(word) }, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, word := range []string{"one", "every", "10 ms"} {
		bucket.Handle(word) // returns at once; the word waits in a queue
	}
	if err := bucket.Drain(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// one
	// every
	// 10 ms
}

func ExampleNew() {
	type request struct{ user, path string }
	s, err := shaper.New(shaper.Config{
		Limits: []shaper.Limit{{Count: 1, Period: time.Hour}},
	}, shaper.Hooks[request]{
		Key:     func(r request) []byte { return []byte(r.user) },
		Forward: func(r request) { fmt.Println("served", r) },
		Drop:    func(r request, why shaper.Reason) { fmt.Println("refused", r, why) },
	})
	if err != nil {
		log.Fatal(err)
	}
	s.HandleBatch([]request{{"a", "/"}, {"a", "/again"}, {"b", "/"}})
	// Output:
	// served {a /}
	// refused {a /again} rate
	// served {b /}
}

func ExampleLimiter() {
	limit, err := shaper.ParseLimit("10/min,token,burst=2")
	if err != nil {
		log.Fatal(err)
	}
	l, err := shaper.NewLimiter(limit)
	if err != nil {
		log.Fatal(err)
	}
	now := time.Now()
	fmt.Println(l.AllowAt(now, 2), l.AllowAt(now, 1), l.NextAt(now, 1))
	// Output: true false 6s
}

func ExampleNewWriter() {
	limiter, err := shaper.NewLimiter(shaper.Limit{Count: 500, Period: time.Second, Measure: shaper.Bytes})
	if err != nil {
		log.Fatal(err)
	}
	slow := shaper.NewWriter(context.Background(), os.Stdout, limiter)
	if _, err := io.Copy(slow, strings.NewReader("50 bytes every 100 ms\n")); err != nil {
		log.Fatal(err)
	}
	// Output: 50 bytes every 100 ms
}

func ExampleParseLimit() {
	fmt.Println(shaper.ParseLimit("16 Mbit/s"))
	_, err := shaper.ParseLimit("1M")
	fmt.Println(err)
	// Output:
	// 16Mbit/s <nil>
	// limit "1M": lines or bytes? write "1M lines/s" or 1MB/s
}
