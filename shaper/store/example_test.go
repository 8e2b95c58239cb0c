package store_test

import (
	"errors"
	"fmt"

	"github.com/throttle/throttle/shaper/store"
)

// An error that matches ErrUnusable needs a person. Any other may pass by itself.
func ExampleUnusable() {
	err := store.Unusable(errors.New("access denied"))
	fmt.Println(err, errors.Is(err, store.ErrUnusable))
	// Output: access denied true
}
