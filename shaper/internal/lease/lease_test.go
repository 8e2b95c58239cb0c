package lease

import (
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// noon begins a window of any period up to an hour.
const noon = 12 * time.Hour

func ledgerOf(texts ...string) *ledger {
	l := emptyLedger()
	l.revise(propose(texts...).rules, 1)
	return &l
}

// lendAt asks for at least one unit and at most n, for a caller that does not wait.
func lendAt(l *ledger, n int64, now instant) *lease {
	r := request{need: limit.InAll(1), certain: limit.InAll(n), term: shortestTerm, from: algorithm.Never}
	return l.lend(&r, 0, now).lease
}

func roomAt(l *ledger, now instant) int64 {
	return l.set.Clone().Room(algorithm.NoWait, now, now).Units
}

func TestALeaseDoesNotOutliveItsWindow(t *testing.T) {
	for _, text := range []string{"100/min,fixed", "100/min,sliding"} {
		lent := lendAt(ledgerOf(text), 10, noon-ms)
		equal(t, text+" in its window", lent.covers(limit.InAll(1), noon-1), true)
		equal(t, text+" in the next", lent.covers(limit.InAll(1), noon), false)
	}
}

func TestALeaseLastsTwoTerms(t *testing.T) {
	lent := lendAt(ledgerOf("100/min,token"), 10, noon)
	equal(t, "just before", lent.covers(limit.InAll(10), noon+2*shortestTerm-1), true)
	equal(t, "more than it holds", lent.covers(limit.InAll(11), noon), false)
	equal(t, "after", lent.covers(limit.InAll(1), noon+2*shortestTerm), false)
}

func TestALeftoverGoesBackOnlyToItsWindow(t *testing.T) {
	for _, text := range []string{"100/min,fixed", "100/min,sliding", "100/min,rolling"} {
		l := ledgerOf(text)
		l.takeBack(lendAt(l, 10, noon))
		equal(t, text+" in the same window", roomAt(l, noon), 100)

		old, later := lendAt(l, 10, noon), noon+3*time.Minute
		lendAt(l, 30, later)
		l.takeBack(old)
		equal(t, text+" in a later one", roomAt(l, later), 70)
	}
}

func TestALeftoverDoesNotGoBackAfterARefill(t *testing.T) {
	l := ledgerOf("100/min,fixed")
	old := lendAt(l, 10, noon)
	l.refill(false, noon)
	lendAt(l, 30, noon)
	l.takeBack(old)
	equal(t, "room", roomAt(l, noon), 70)
}

func TestALeftoverThatABucketHasEarnedAgainDoesNotGoBack(t *testing.T) {
	l, later := ledgerOf("100/min,token"), noon+time.Minute
	old := lendAt(l, 50, noon)
	lendAt(l, 100, later)
	l.takeBack(old)
	equal(t, "room", roomAt(l, later), 0)
}

func TestAGuessGetsATermOfTheRateOrAHundredthOfTheBurst(t *testing.T) {
	for text, want := range map[string]int64{"10000/s,token,burst=100": 50, "10000/h,token": 100, "10/h": 1} {
		r := request{need: limit.InAll(1), want: limit.InAll(1e6), term: shortestTerm, from: algorithm.Never}
		equal(t, text, ledgerOf(text).lend(&r, 0, noon).lease.left.Units, want)
	}
}

func TestALeaseHoldsNoMoreThanTheTightestLimitHas(t *testing.T) {
	equal(t, "lent", lendAt(ledgerOf("7/min,fixed", "100/h,fixed"), 50, noon).left.Units, 7)
}

func TestNoLeaseOpensBeforeOneThatIsBooked(t *testing.T) {
	l := ledgerOf("100/min,fixed")
	lendAt(l, 99, noon-20*ms)
	r := request{need: limit.InAll(2), mode: algorithm.Wait, term: shortestTerm, from: noon - 20*ms, books: true}
	equal(t, "the booked lease opens", l.lend(&r, 0, noon-20*ms).lease.opens, noon)
	equal(t, "a lease on the next window's credit", lendAt(l, 1, noon-10*ms), nil)
}

func TestALeaseMakesUpForLittleOfItsDelay(t *testing.T) {
	r := request{need: limit.InAll(1), mode: algorithm.Wait, term: shortestTerm, from: noon - time.Second}
	equal(t, "opens", ledgerOf("1000/s,leaky").lend(&r, 0, noon).lease.opens, noon-algorithm.CatchUp)
}
