package filestore_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store/filestore"
)

// Three limiters, as in three processes, share two calls an hour.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for range 3 {
		sharing := shaper.Sharing{Store: filestore.New(filepath.Join(dir, "api"))}
		limiter, err := shaper.NewLimiter(shaper.Limit{Count: 2, Period: time.Hour}, sharing)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(limiter.Allow())
		limiter.Close()
	}
	// Output:
	// true
	// true
	// false
}
