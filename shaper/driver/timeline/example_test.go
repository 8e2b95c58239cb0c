package timeline_test

import (
	"fmt"
	"time"

	"github.com/throttle/throttle/shaper/driver/timeline"
)

func ExampleSorter() {
	s := timeline.NewSorter(time.Minute, func(at time.Time, name string) {
		fmt.Println(at.UTC().Format(time.TimeOnly), name)
	}, nil)
	for _, stamp := range []string{"02:59:58", "02:59:57", "02:00:00", "02:00:01"} { // summer time ends
		at, _ := time.Parse(time.DateTime, "2026-10-25 "+stamp)
		if err := s.Add(at, "stamped "+stamp); err != nil {
			fmt.Println(err)
		}
	}
	s.Flush()
	// Output:
	// 02:59:57 stamped 02:59:57
	// 02:59:58 stamped 02:59:58
	// 02:59:58 stamped 02:00:00
	// 02:59:59 stamped 02:00:01
}
