// Bench measures throttle beside its peers and prints the figures, their
// ratios and the targets as Markdown tables. Run it inside the checkout, on an
// otherwise idle Linux machine:
//
//	go run ./cmd/bench [-only REGEX] [SUITE...]
//
// A suite is a file in this folder whose init function adds to suites.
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
	"time"
)

type suite struct {
	about     string
	run       func(*bench)
	onRequest bool // it changes the checkout, so it runs only when it is named
}

var suites = map[string]suite{}

func main() {
	if job := os.Getenv(workerVariable); job != "" {
		runWorker(job)
		return
	}
	var opts options
	flag.StringVar(&opts.binary, "binary", "", "measure this `throttle` instead of building the checkout; the library is left out")
	flag.IntVar(&opts.rounds, "rounds", 3, "run each side of a comparison `N` times, and take the median")
	flag.TextVar(&opts.only, "only", regexp.MustCompile(""), "measure only the work whose name matches `REGEX`")
	flag.Usage = usage
	flag.Parse()

	names := flag.Args()
	if len(names) == 0 {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(suites)), func(name string) bool { return suites[name].onRequest })
	}
	for _, name := range names {
		if _, ok := suites[name]; !ok {
			refuse(fmt.Sprintf("there is no suite %q", name))
		}
	}
	if opts.rounds < 1 {
		refuse("-rounds must be at least 1")
	}
	if err := attempt(func() { runSuites(names, opts) }); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func refuse(why string) {
	fmt.Fprintln(os.Stderr, "bench:", why)
	usage()
	os.Exit(2)
}

func usage() {
	fmt.Fprint(os.Stderr, "usage: bench [flags] [SUITE...]\n\nSuites:\n")
	for _, name := range slices.Sorted(maps.Keys(suites)) {
		fmt.Fprintf(os.Stderr, "  %-12s %s\n", name, suites[name].about)
	}
	fmt.Fprint(os.Stderr, "\nFlags:\n")
	flag.PrintDefaults()
}

// runSuites fails only if something could not be measured. A missed target is
// a result, and is in the table.
func runSuites(names []string, opts options) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir := must(os.MkdirTemp("", "throttle-bench-"))
	defer os.RemoveAll(dir)
	b := newBench(ctx, dir, opts)

	fmt.Printf("%s, %s/%s, %d CPUs. A ratio above 1 is in our favour.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	var failed []string
	for _, name := range names {
		fmt.Printf("\n## %s: %s\n\n", name, suites[name].about)
		b.table = table{}
		start := time.Now()
		err := attempt(func() { suites[name].run(b) })
		b.note("This took %v.", time.Since(start).Round(time.Second))
		b.print(os.Stdout)
		check(context.Cause(ctx))
		if err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", name, err)
			failed = append(failed, name)
		}
	}
	if failed != nil {
		failf("these suites did not finish: %v", failed)
	}
}
