package linerate_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/shaper"
)

func ExampleCopy() {
	limit := shaper.Limit{Count: 100, Period: time.Second}
	if err := linerate.Copy(context.Background(), os.Stdout, strings.NewReader("one\nevery\n10 ms\n"), limit); err != nil {
		log.Fatal(err)
	}
	// Output:
	// one
	// every
	// 10 ms
}

// Each line passes once an hour, and its repeats are dropped.
func ExamplePipe() {
	pipe, err := linerate.New(os.Stdout, linerate.Config{
		Shaping: shaper.Config{Limits: []shaper.Limit{{Count: 1, Period: time.Hour}}},
		Drop:    true,
		Key:     bytes.TrimSpace,
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := pipe.Run(context.Background(), strings.NewReader("disk full\ndisk full\nlink down\n")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(pipe.Stats().DroppedBy)
	// Output:
	// disk full
	// link down
	// map[rate:1]
}
