package unread_test

import (
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/driver/unread"
)

func Example() {
	limits := []shaper.Limit{{Count: 100, Period: time.Second, Algorithm: shaper.LeakyBucket}}
	counter := unread.NewCounter(&shaper.Config{Limits: limits}, false, 0)
	counter.SetLimits(shaper.Stats{Limits: limits})

	counter.Add(10, 1, unread.Plain) // a line that ends at byte 10
	counter.Add(30, 2, unread.Plain)
	room, allowance := counter.Room(unread.Plain)
	fmt.Println("room for", room, "of", allowance.Units)

	counter.Forget(25)
	fmt.Println(counter.Units(), "unread")
	// Output:
	// room for 2 of 5
	// 2 unread
}
