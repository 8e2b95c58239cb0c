package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
)

func init() {
	suites["library"] = suite{about: "Allow beside its peers, alone and through Redis", run: library}
}

// library runs the benchmarks of package shaper, each of which prints its own ratio.
func library(b *bench) {
	if !b.hasLibrary() {
		return
	}
	test := exec.CommandContext(b.ctx, "go", "test", "-run", "^$", "-bench", cmp.Or(b.only.String(), "."),
		"-benchtime", fmt.Sprintf("%dx", 2*b.rounds-1), module+"/shaper")
	test.Stdout = os.Stdout
	fmt.Println("```")
	defer fmt.Println("```")
	start(test).wait()
}

// hasLibrary reports whether the library that we are built with is the one under test.
func (b *bench) hasLibrary() bool {
	if b.binary != "" {
		b.note("Skipped the library, which -binary does not replace.")
	}
	return b.binary == ""
}
