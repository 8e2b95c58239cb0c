package shaper

import (
	"context"
	"hash/maphash"

	"github.com/throttle/throttle/shaper/internal/algorithm"
)

// A keyLine is the line of one key. It outlives its callers for a moment, so
// that the next can make good a late wake-up.
type keyLine struct {
	*line
	callers int // inside Wait; one that is asking a store is not yet a waiter
}

// minSweep is how many lines may gather before it is worth looking for idle ones.
const minSweep = 64

// Wait is [Limiter.Wait] for one key. Other keys are not held up.
func (k *Keyed) Wait(ctx context.Context, key string, n int) error {
	if k.textbook {
		return errTextbookWaits
	}
	hash := maphash.String(k.seed, key)
	if ctx.Err() == nil && k.passesAtOnce(hash, n) {
		return nil
	}
	k.gate.Lock()
	defer k.gate.Unlock()
	l := k.lines[hash]
	if l == nil {
		l = k.addLine(hash)
	}
	l.callers++
	err := l.waitFor(ctx, k.limitsOf(key, hash, l.line), n)
	l.callers--
	k.dropLineIfIdle(hash, k.gate.Now())
	return err
}

func (k *Keyed) passesAtOnce(hash uint64, n int) bool {
	locked := k.lockIfKnown(hash)
	if locked == nil {
		return false
	}
	defer locked.Unlock()
	return decide(locked.Set(), n, k.gate.Now()).OK
}

func (k *Keyed) addLine(hash uint64) *keyLine {
	if len(k.lines) > 2*k.linesAfterSweep+minSweep {
		now := k.gate.Now()
		for other := range k.lines {
			k.dropLineIfIdle(other, now)
		}
		k.linesAfterSweep = len(k.lines)
	}
	l := &keyLine{line: newLine(&k.gate)}
	k.lines[hash] = l
	return l
}

func (k *Keyed) dropLineIfIdle(hash uint64, now instant) {
	if l := k.lines[hash]; l == nil || l.callers > 0 || l.oversleep(now) > 0 {
		return
	}
	delete(k.lines, hash)
	if key := k.keys.Get(hash); key != nil {
		key.SetOwnerOnly(false)
	}
}

// waitedOn returns the line of a key if somebody waits in it.
func (k *Keyed) waitedOn(hash uint64) *keyLine {
	if l := k.lines[hash]; l != nil && l.waiters > 0 {
		return l
	}
	return nil
}

func (k *Keyed) wakeLines() {
	for _, l := range k.lines {
		l.wake()
	}
}

// keyLimits is what the line of a key waits for. It looks the key up for each
// question, because it may be forgotten while its waiter sleeps.
type keyLimits struct {
	keyed *Keyed
	hash  uint64
}

// set also makes every caller for this key go through the gate, and so find the line.
func (k keyLimits) set() *algorithm.Set {
	key := k.keyed.find(k.hash, k.keyed.gate.Now())
	key.SetOwnerOnly(true)
	return key.Set()
}

func (k keyLimits) Current() algorithm.Limits  { return k.set() }
func (k keyLimits) Snapshot() algorithm.Limits { return k.set().Clone() }
func (k keyLimits) Estimate() algorithm.Limits { return k.set().Clone() }
func (k keyLimits) Err() error                 { return nil }
