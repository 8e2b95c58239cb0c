// Bench measures throttle beside its peers and prints the figures, their
// ratios and the targets as Markdown tables. Run it inside the checkout, on an
// otherwise idle Linux machine:
//
//	go run ./cmd/bench [-only REGEX] [SUITE...]
//
// A suite is a file in this folder that calls register from its init function.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
)

type suite struct {
	about string
	run   func(*bench) error
}

var suites = map[string]suite{}

// register adds a suite, which prints one table.
func register(name, about string, run func(*bench) error) {
	suites[name] = suite{about, run}
}

func main() {
	var opts options
	flag.StringVar(&opts.binary, "binary", "", "measure this `throttle` instead of building the checkout")
	flag.IntVar(&opts.rounds, "rounds", 3, "run each side of a race `N` times, and take the median")
	flag.TextVar(&opts.only, "only", regexp.MustCompile(""), "measure only the work whose name matches `REGEX`")
	flag.Usage = usage
	flag.Parse()

	names := flag.Args()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(suites))
	}
	for _, name := range names {
		if _, ok := suites[name]; !ok {
			fmt.Fprintf(os.Stderr, "bench: there is no suite %q\n", name)
			usage()
			os.Exit(2)
		}
	}
	if err := runSuites(names, opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprint(os.Stderr, "usage: bench [flags] [SUITE...]\n\nSuites:\n")
	for _, name := range slices.Sorted(maps.Keys(suites)) {
		fmt.Fprintf(os.Stderr, "  %-10s %s\n", name, suites[name].about)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}

// runSuites fails only if something could not be measured. A missed target is
// a result, and is in the table.
func runSuites(names []string, opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "throttle-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b, err := newBench(ctx, dir, opts)
	if err != nil {
		return err
	}

	fmt.Printf("%s, %s/%s, %d CPUs. A ratio above 1 is in our favour.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	var failed []string
	for _, name := range names {
		fmt.Printf("\n## %s: %s\n\n", name, suites[name].about)
		b.table = table{}
		err := suites[name].run(b)
		b.print(os.Stdout)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", name, err)
			failed = append(failed, name)
		}
	}
	if failed != nil {
		return fmt.Errorf("these suites did not finish: %v", failed)
	}
	return nil
}
