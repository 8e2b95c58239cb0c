package main

import (
	"slices"

	"golang.org/x/sync/errgroup"
)

// A side is one program's way to make a figure.
type side struct {
	name    string
	measure func() float64
}

// compare adds r with our median figure, once for each peer. The sides take
// turns, so that a change in the machine's speed falls on all of them alike.
// A target for the ratio is set against the first peer.
func (b *bench) compare(r row, ours func() float64, peers ...side) {
	if !b.wants(r.work) {
		return
	}
	var ourFigures []float64
	theirFigures := make([][]float64, len(peers))
	for range b.rounds {
		ourFigures = append(ourFigures, ours())
		for i, p := range peers {
			theirFigures[i] = append(theirFigures[i], p.measure())
		}
	}
	r.ours = percentile(ourFigures, 50)
	if len(peers) == 0 {
		b.add(r)
	}
	for i, p := range peers {
		r.peer, r.theirs = p.name, percentile(theirFigures[i], 50)
		b.add(r)
		r.target = target{}
	}
}

// A trial is a row that one run of each side fills in.
type trial struct {
	row
	ours, theirs func() float64 // theirs is nil if there is no peer
}

// atOnce runs all the sides of the trials at the same time, which suits those that mostly sleep.
func (b *bench) atOnce(trials ...trial) {
	trials = slices.DeleteFunc(trials, func(t trial) bool { return !b.wants(t.work) })
	var group errgroup.Group
	for i := range trials {
		t := &trials[i]
		group.Go(func() error { return attempt(func() { t.row.ours = t.ours() }) })
		if t.theirs != nil {
			group.Go(func() error { return attempt(func() { t.row.theirs = t.theirs() }) })
		}
	}
	check(group.Wait())
	for _, t := range trials {
		b.add(t.row)
	}
}

// besidePV measures a filter that is throttle with our flags, and one that is pv with its own.
func (b *bench) besidePV(r row, ours, theirs string, measure func(filter string) float64) trial {
	t := trial{row: r, ours: func() float64 { return measure("throttle " + ours) }}
	if b.has("pv") {
		t.peer, t.theirs = "pv", func() float64 { return measure("pv -q " + theirs) }
	}
	return t
}

// A peer is another program, and the script in which it does the same work.
type peer struct{ program, script string }

// compareScripts compares the speed of our script with those of the peers that are
// installed. The work is an amount of the unit's numerator: 500, for 500 MB in MB/s.
func (b *bench) compareScripts(r row, amount float64, ours string, peers ...peer) {
	var sides []side
	for _, p := range peers {
		if b.has(p.program) {
			sides = append(sides, side{p.program, b.speedOf(amount, p.script)})
		}
	}
	b.compare(r, b.speedOf(amount, ours), sides...)
}

func (b *bench) speedOf(amount float64, script string) func() float64 {
	return func() float64 { return amount / b.shell(script).Seconds() }
}

// percentile returns the smallest sample that p percent do not exceed. There
// must be at least one.
func percentile[T ~int | ~int64 | ~float64](samples []T, p int) T {
	rank := (len(samples)*p + 99) / 100
	return slices.Sorted(slices.Values(samples))[max(rank, 1)-1]
}
