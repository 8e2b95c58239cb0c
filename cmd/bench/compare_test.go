package main

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"testing"
	"time"
)

func TestSidesTakeTurnsAndGetTheirMedians(t *testing.T) {
	figures := []float64{1, 10, 100, 3, 30, 300, 2, 20, 200}
	next := func() (figure float64) {
		figure, figures = figures[0], figures[1:]
		return figure
	}
	b := bench{options: options{rounds: 3, only: *matchAll}}
	b.compare(row{target: timesPeer(2)}, next, side{"first", next}, side{"second", next})
	want := []row{{ours: 2, peer: "first", theirs: 20, target: timesPeer(2)}, {ours: 2, peer: "second", theirs: 200}}
	if !slices.Equal(b.rows, want) {
		t.Errorf("got %v, want %v", b.rows, want)
	}
}

func TestAFailedSideGivesNoRow(t *testing.T) {
	b := bench{options: options{only: *matchAll}}
	err := attempt(func() {
		b.atOnce(trial{ours: func() float64 { return 1 }, theirs: func() float64 { return must(2.0, io.EOF) }})
	})
	if !errors.Is(err, io.EOF) || len(b.rows) > 0 {
		t.Errorf("got error %v and rows %v", err, b.rows)
	}
}

func TestFiguresOfArrivals(t *testing.T) {
	const ms = time.Millisecond
	arrivals := []arrival{{at: 50 * ms, lines: 1}, {at: 60 * ms, lines: 1}, {at: 69 * ms, lines: 1}, {at: 82 * ms, lines: 1}}
	if got := gapError(arrivals, 10*ms); got != 3*ms {
		t.Errorf("the gap error is %v, want 3ms", got)
	}
	for interval, want := range map[time.Duration]float64{9 * ms: 1, 10 * ms: 2, 20 * ms: 3} {
		if got := mostLines(arrivals, interval); got != want {
			t.Errorf("at most %v lines in %v, want %v", got, interval, want)
		}
	}
}

var matchAll = regexp.MustCompile("")
