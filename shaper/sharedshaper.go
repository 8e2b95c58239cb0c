package shaper

import (
	"cmp"
	"slices"

	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/fairqueue"
	"github.com/throttle/throttle/shaper/internal/lease"
)

// This file joins a Shaper to a store.

// lookAhead is the most units whose keys go to the store in one round trip.
const lookAhead = 1024

// overflowKey names the shared limit of the keys that find the table full.
const overflowKey = "\x00overflow"

// A sharedKey is a key's local limits and its leased ones.
type sharedKey struct {
	algorithm.Pair
	leased *lease.Set
}

// share opens the limits on all units, and those of the keys, in the store.
func (s *Shaper[T]) share(onAll Limits) (err error) {
	s.gate.Lock()
	defer s.gate.Unlock()
	if s.keyed() {
		if s.sharedKeys, err = newSharedKeys(&s.config, s.defaults(), s.seed); err != nil {
			return err
		}
	}
	config := s.config
	config.Sharing.Accept = func(limits []Limit) error {
		if accept := s.config.Sharing.Accept; accept != nil {
			return cmp.Or(accept(limits), s.hooks.canMeasure(limits))
		}
		return s.hooks.canMeasure(limits)
	}
	set, err := newSharedSet(&s.gate, &config, onAll, s.defaults(), s.sharedKeys, s.storeChanged)
	if err != nil {
		return err
	}
	s.shared, s.limits = set, set
	if s.keyed() {
		s.sharedKeys.client = set.client
		s.queue.Leases = keyLeases[T]{s}
	}
	if s.sharedKeys.any() {
		s.queue.LeaseOverhead = lease.KeyOverhead
	}
	set.leased.Wake = func() {
		s.queue.WakeRound(s.now())
		s.line.sleeper.Wake()
	}
	if err := set.join(); err != nil {
		return err
	}
	s.storeChanged()
	return nil
}

// storeChanged follows the limits that the store now has.
func (s *Shaper[T]) storeChanged() {
	if s.keyed() && s.sharedKeys.standard != nil {
		held := s.keys.Rules().Limits
		all := slices.Concat(s.shared.client.KeyLimits(), without(held, isShared))
		if !slices.Equal(all, held) {
			rules, _ := s.defaults().rulesBesideStore(all) // they have all been checked
			s.keys.Update(rules, s.now())
		}
	}
	s.limitsChanged()
	s.wakeAll()
}

// updateSharedKeys is Update for keys under a store. It leaves the store as it
// is if every new limit is local.
func (s *Shaper[T]) updateSharedKeys(list Limits) error {
	proposal, errShared := s.defaults().propose(list)
	rules, errLimits := s.defaults().rulesBesideStore(list)
	if err := cmp.Or(errShared, errLimits); err != nil {
		return err
	}
	if proposal != nil {
		if err := s.shared.client.UpdateKeys(proposal); err != nil {
			return err
		}
	}
	s.sharedKeys.standard = proposal
	s.keys.Update(rules, s.now())
	if proposal == nil {
		for key := range s.keys.Keys {
			if shared, ok := key.Shared().(*sharedKey); ok && !shared.leased.HasOwnLimits() {
				key.Share(nil)
			}
		}
	}
	s.storeChanged()
	return nil
}

// shareKey gives a key its limits in the store, if it has any there.
func (s *Shaper[T]) shareKey(key *fairqueue.Key[T], it *item[T]) {
	var leased *lease.Set
	if key.Hash() == it.Hash {
		leased = s.leasedByText(it)
	} else {
		leased = s.sharedKeys.leased(overflowKey, s.classOf(it))
	}
	if leased == nil {
		return
	}
	key.Share(&sharedKey{algorithm.Pair{First: key.Set(), Second: leased}, leased})
	leased.Wake = func() {
		now := s.now()
		s.queue.WakeKey(key, now)
		s.queue.WakeRound(now - algorithm.CatchUp) // make up for the round trip, as for a late wake-up
		s.line.sleeper.Wake()
	}
}

func (s *Shaper[T]) leasedByText(it *item[T]) *lease.Set {
	if s.sharedKeys == nil || s.sharedKeys.standard == nil && len(s.sharedKeys.classes) == 0 {
		return nil
	}
	class := s.classOf(it)
	return s.sharedKeys.leased(string(s.hooks.Key(it.Unit)), class)
}

// ownLimits returns the shared limits of a unit's key, or nil if it has none.
// It also reports whether the key's queue and local limits let the unit pass now.
func (s *Shaper[T]) ownLimits(it *item[T], now instant) (leased *lease.Set, isNext bool) {
	key := s.keys.Get(it.Hash)
	if key != nil && (key.Waiting() || !fitsNow(key.Set(), it.Cost, now)) {
		return nil, false
	}
	if !s.keyed() {
		return nil, true
	}
	if key != nil && key.Shared() != nil {
		return key.Shared().(*sharedKey).leased, true
	}
	return s.leasedByText(it), true
}

// fetchCredit sees that there is shared credit for the first unit of batch, if
// it would pass with it, and returns the time to judge it at.
func (s *Shaper[T]) fetchCredit(batch []item[T], now instant) instant {
	it, total := &batch[0], s.shared
	// Fetching for the key or for the total can outlast the other's lease.
	const tries = 3
	for range tries {
		if it.Exempt || s.gate.paused || s.gate.closed || s.queue.Contended() {
			break
		}
		own, isNext := s.ownLimits(it, now)
		totalLacks := isNext && total.lacks(it.Cost, now)
		ownLacks := own != nil && own.Lacks(it.Cost, now)
		switch {
		case ownLacks && (totalLacks || total.covers(it.Cost, now)):
			s.beforeUnlocking()
			now = s.fetchForKeys(batch, now)
			now = own.Fetch(it.Cost, now)
		case totalLacks && (own == nil || own.Covers(it.Cost, now)):
			s.beforeUnlocking()
			now = total.leased.Fetch(it.Cost, now)
			if own == nil {
				return now
			}
		default:
			return now
		}
	}
	return now
}

func (s *Shaper[T]) beforeUnlocking() {
	if s.overflow == queueing {
		s.handOver() // the outbox may point into the caller's buffers
	}
}

// fetchForKeys gets credit for the keys of the next units, in one round trip.
func (s *Shaper[T]) fetchForKeys(batch []item[T], now instant) instant {
	client := s.shared.client
	now = client.RefreshIfStale(now)
	for i := range batch[:min(len(batch), lookAhead)] {
		if it := &batch[i]; !it.Exempt {
			if own, _ := s.ownLimits(it, now); own != nil {
				own.Expect(it.Cost)
			}
		}
	}
	return client.FetchExpected(now)
}

// keyLeases is the [fairqueue.Leases] of a Shaper.
type keyLeases[T any] struct{ *Shaper[T] }

func (s keyLeases[T]) AtHand(key *fairqueue.Key[T], c Cost, now instant) bool {
	shared, ok := key.Shared().(*sharedKey)
	hasTotal := len(s.limits.Rules().List) > 0
	return ok && hasTotal && !key.Paced() && shared.leased.IsAtHand(c, now) && fitsNow(key.Set(), c, now)
}

func (s keyLeases[T]) FetchRound(first *fairqueue.Key[T], now instant) {
	if first.Shared().(*sharedKey).leased.Busy() {
		return
	}
	total, turn, count := s.limits.Estimate(), now, 0
	for key, c := range s.queue.Round {
		turn = algorithm.Forecast(total, c, turn)
		if count++; count > lookAhead || turn > now+s.shared.client.Term() {
			return
		}
		total.Charge(c)
		if s.AtHand(key, c, now) {
			key.Shared().Due(c, s.queue.Mode, now, now) // which sends for a lease
		}
	}
}

// snapshotOf returns a copy of a key's limits, by what was last seen of the store.
func (s *Shaper[T]) snapshotOf(key *fairqueue.Key[T]) algorithm.Limits {
	if shared, ok := key.Shared().(*sharedKey); ok {
		return estimate(key.Set(), shared.leased, s.now())
	}
	return key.Snapshot()
}

// keyCapacity is the most that fits at once under a key's limits, leased ones included.
func (s *Shaper[T]) keyCapacity() Cost {
	if s.sharedKeys == nil {
		return s.keys.Rules().Capacity()
	}
	return algorithm.NewRules(s.keys.Rules().Limits, false).Capacity()
}

// blame names the store as the reason for a drop, while it is away and nothing stands in.
func (s *Shaper[T]) blame(why fairqueue.Verdict) fairqueue.Verdict {
	if s.shared == nil || len(s.config.Sharing.Fallback) > 0 || why == fairqueue.Closed || s.shared.Err() == nil {
		return why
	}
	return fairqueue.StoreAway
}
