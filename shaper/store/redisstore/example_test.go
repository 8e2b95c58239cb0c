package redisstore_test

import (
	"fmt"
	"log"

	"github.com/throttle/throttle/shaper/store/redisstore"
)

// A store goes into shaper.Sharing. Its name is safe to print.
func ExampleOpen() {
	store, err := redisstore.Open("redis://:s3cret@127.0.0.1:26379/0?name=api&master_name=main", "")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	fmt.Println(store)
	// Output: redis://127.0.0.1:26379/0?name=api&master_name=main
}
