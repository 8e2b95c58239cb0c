package main

import "slices"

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
