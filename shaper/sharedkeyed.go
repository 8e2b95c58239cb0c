package shaper

import (
	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/lease"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// This file joins a Keyed to a store. Every decision then takes the gate, so that
// the keys of all its callers go to the store together.

func (k *Keyed) share(config *Config) (err error) {
	d := config.defaults(false)
	if k.shared, err = newSharedKeys(config, d, k.seed); err != nil {
		return err
	}
	k.gate.Lock()
	defer k.gate.Unlock()
	set, err := newSharedSet(&k.gate, config, nil, d, k.shared, k.wakeLines)
	if err != nil {
		return err
	}
	k.shared.client = set.client
	return set.join()
}

// leasedKeyLimits is keyLimits for a key that also has limits in the store.
type leasedKeyLimits struct {
	keyLimits
	leased *lease.Set
}

func (k leasedKeyLimits) Current() algorithm.Limits {
	return &algorithm.Pair{First: k.set(), Second: k.leased}
}

func (k leasedKeyLimits) Snapshot() algorithm.Limits {
	leased := reread(k.leased)
	return estimate(k.set(), leased, k.keyed.gate.Now())
}

func (k leasedKeyLimits) Estimate() algorithm.Limits {
	return estimate(k.set(), k.leased, k.keyed.gate.Now())
}

func (k leasedKeyLimits) Err() error { return k.leased.Err() }

// limitsOf returns what the line l of a key waits for.
func (k *Keyed) limitsOf(key string, hash uint64, l *line) waitable {
	local := keyLimits{k, hash}
	if k.shared == nil {
		return local
	}
	leased := k.shared.leased(key, hash)
	if leased == nil {
		return local
	}
	leased.Wake = l.sleeper.Wake
	return leasedKeyLimits{local, leased}
}

// decideShared is [Keyed.decideLocal] under a store.
func (k *Keyed) decideShared(key string, hash uint64, n int) Decision {
	c, now := limit.InAll(int64(n)), k.gate.Now()
	leased := k.shared.leased(key, hash)
	if leased == nil || n < 0 {
		return k.decideLocal(hash, n, now)
	}
	if l := k.waitedOn(hash); l != nil && !k.gate.closed {
		if limits := (leasedKeyLimits{keyLimits{k, hash}, leased}); !limits.set().Oversize(c) && !leased.Rules().Oversize(c) {
			return Decision{RetryAfter: max(1, l.next(limits, c, now))}
		}
		return Decision{RetryAfter: Never}
	}
	if leased.Lacks(c, now) && fitsNow(k.find(hash, now).Set(), c, now) {
		now = leased.Fetch(c, k.shared.client.RefreshIfStale(now))
	}
	if k.gate.closed {
		return Decision{RetryAfter: Never}
	}
	local := k.find(hash, now).Set()
	k.pair = algorithm.Pair{First: local, Second: leased}
	due := algorithm.Admit(&k.pair, c, algorithm.NoWait, now, now)
	room, wait := leased.Balance(c, due > now, now)
	d := Decision{OK: due <= now, Remaining: limit.Least(limit.Min(room, local.Room(algorithm.NoWait, now, now)))}
	switch {
	case due == Never:
		d.RetryAfter = Never
	case !d.OK:
		d.RetryAfter = max(1, wait, until(local.Due(c, algorithm.Wait, now, now), now))
	}
	return d
}
