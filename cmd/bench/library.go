package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
)

func init() { register("library", "Allow beside its peers, alone and through Redis", library) }

// library runs the benchmarks of package shaper, each of which prints its own ratio.
func library(b *bench) error {
	if b.binary != "" {
		b.note("Skipped the library, which -binary does not replace.")
		return nil
	}
	test := exec.CommandContext(b.ctx, "go", "test", "-run", "^$", "-bench", cmp.Or(b.only.String(), "."),
		"-benchtime", fmt.Sprintf("%dx", 2*b.rounds-1), "github.com/throttle/throttle/shaper")
	test.Stdout, test.Stderr = os.Stdout, os.Stderr
	fmt.Println("```")
	defer fmt.Println("```")
	return test.Run()
}
