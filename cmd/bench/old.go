package main

import "time"

// These forms return errors. They go once capture.go has switched.

func register(name, about string, run func(*bench) error) {
	suites[name] = suite{about: about, run: func(b *bench) { check(run(b)) }}
}

func (b *bench) run(script string) (took time.Duration, err error) {
	err = attempt(func() { took = b.shell(script) })
	return took, err
}

func (b *bench) race(r row, amount float64, ours string, peers ...peer) error {
	return attempt(func() { b.compareScripts(r, amount, ours, peers...) })
}

func (b *bench) memory(work string, target target, script string) error {
	return attempt(func() { b.peakMemory(work, target, script) })
}
