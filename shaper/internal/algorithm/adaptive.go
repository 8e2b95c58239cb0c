package algorithm

import (
	"cmp"
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Rates in this file are in units a second.
const (
	// A success adds this share of the guessed limit, so that
	// 16 successes undo a halving and about one try in 20 is refused.
	increaseShare = 1.0 / 32
	// maxIncrease keeps a fast pace from climbing far past the hidden limit
	// before the first refusal comes back.
	maxIncrease = 0.5
	// unlimitedRate stands in for the rate if no limit counts units.
	unlimitedRate = 1000
	// minRate keeps a server that is down from halving the pace for ever.
	minRate = 1.0 / 60
	// paceMemory is how long an idle stream keeps its lowered pace.
	paceMemory = time.Minute
)

// A Pace finds a limit that only a server knows, by additive increase and
// multiplicative decrease as in TCP: a refusal halves it, and each success adds
// a little. It spaces units evenly, and restricts nothing until the first refusal.
type Pace struct {
	rate    float64 // 0 while it restricts nothing
	ceiling float64 // the rate of the user's limits, where it stops restricting

	// A cycle runs from one first refusal to the next. What it achieved is the
	// best guess at the hidden limit, and is 0 until one has ended.
	cycleStart Instant
	successes  int
	achieved   float64

	now, last, cut Instant // the latest decision, unit and halving
}

// SlowDown halves the pace, for a unit that left at started and was refused. A
// unit that left before the last cut says nothing about the new pace.
// It returns by how much the rate fell.
func (p *Pace) SlowDown(limits limit.List, started, now Instant) (fall float64) {
	if started < p.cut {
		return 0
	}
	p.ceiling = unlimitedRate
	if i := limits.Shortest(limit.Units); i >= 0 {
		p.ceiling = float64(limits[i].Count) / limits[i].Period.Seconds()
	}
	if p.successes > 0 && now > p.cycleStart {
		p.achieved = float64(p.successes) / (now - p.cycleStart).Seconds()
	}
	if p.successes > 0 || p.cycleStart == 0 {
		p.cycleStart, p.successes = now, 0
	}
	before := min(cmp.Or(p.rate, p.ceiling), p.ceiling)
	p.rate = max(before/2, min(minRate, p.ceiling/2))
	p.cut, p.last = now, now
	return max(before-p.rate, 0)
}

// Raise adds to the rate, up to where it restricts nothing. It undoes a SlowDown
// whose refusal turns out to have had another cause than speed.
func (p *Pace) Raise(by float64) {
	if p.rate == 0 {
		return
	}
	if p.rate += by; p.rate >= p.ceiling {
		p.rate = 0
	}
}

// SpeedUp raises the pace after a success.
func (p *Pace) SpeedUp() {
	p.successes++
	if p.rate == 0 {
		return
	}
	// A server refuses until its window moves on, which halves the pace again
	// and again. Once it relents, there is no need to climb from so far down.
	if p.successes == 1 {
		p.rate = max(p.rate, p.achieved/2)
	}
	p.Raise(min(maxIncrease, max(cmp.Or(p.achieved, p.ceiling), p.rate)*increaseShare))
}

func (p *Pace) next() Instant {
	if p.rate == 0 {
		return 0
	}
	return arith.Add(p.last, time.Duration(float64(time.Second)/p.rate))
}

// Due implements [Limits].
func (p *Pace) Due(_ limit.Cost, _ Mode, from, _ Instant) Instant {
	p.now = from
	return max(from, p.next())
}

// Charge implements [Limits].
func (p *Pace) Charge(limit.Cost) { p.last = max(p.last, p.now) }

// Room implements [Limits].
func (p *Pace) Room(Mode, Instant, Instant) limit.Cost {
	if p.rate == 0 {
		return limit.Unbounded
	}
	return limit.Unbounded.With(limit.Units, 1)
}

// Redate implements [Limits].
func (p *Pace) Redate(_ limit.Cost, _, now Instant) { p.last = max(p.last, now-CatchUp) }

// RestsAt implements [Limits].
func (p *Pace) RestsAt() Instant {
	if p.rate == 0 {
		return 0
	}
	return arith.Add(p.next(), paceMemory)
}
