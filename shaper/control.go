package shaper

import (
	"errors"
	"time"

	"github.com/throttle/throttle/shaper/internal/frontend"
	"github.com/throttle/throttle/shaper/internal/limit"
)

// Update replaces [Config.Limits] and wakes what waits. The algorithm and burst
// that were chosen stay, unless the new limit names its own. What was spent is
// taken over as in [Limiter.Update]. Whether units can wait stays as it was at the start.
func (s *Shaper[T]) Update(limits ...Limit) error {
	if len(limits) == 0 {
		return limit.ErrNone
	}
	if !s.keyed() {
		return s.update(&s.settings, limits, s.source.UpdateAll)
	}
	return s.update(&s.settings, limits, func(filled Limits) error {
		plan, err := s.source.UpdatePerKey(filled)
		if err == nil {
			s.keys.Update(plan)
		}
		return err
	})
}

// update has replace put limits in force, with what was chosen for the old ones filled in.
func (s *Shaper[T]) update(chosen *limit.Settings, limits Limits, replace func(Limits) error) error {
	if err := s.hooks.canMeasure(limits); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	filled := chosen.Fill(limits)
	if err := replace(filled); err != nil {
		return err
	}
	chosen.Remember(filled)
	s.limitsChanged()
	return nil
}

// Reset returns the limits to their starting state, full or empty. Queued
// units stay. On the caller's clock, if none are, the time starts anew too.
func (s *Shaper[T]) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restart()
	s.time.started = s.queue.Waiting()
	s.wakeAll()
}

func (s *Shaper[T]) restart() {
	s.source.Reset()
	s.keys.Reset(s.now())
}

// controls are the [frontend.Controls] of a Shaper, and are described there.
type controls[T any] struct{ *Shaper[T] }

func (s controls[T]) HandleBatchAt(times []int64, units []T) {
	s.handleBatch(units, times[:len(units)])
}

func (s controls[T]) UpdateTotal(total ...Limit) error {
	if !s.keyed() {
		return errTotalWithoutKeys
	}
	return s.update(&s.totalSettings, total, s.source.UpdateAll)
}

func (s controls[T]) UpdateLimitsFor(limitsFor map[string][]Limit) error {
	if !s.keyed() && len(limitsFor) > 0 {
		return errors.New("limits for some keys need keys")
	}
	for _, list := range limitsFor {
		if err := s.hooks.canMeasure(list); err != nil {
			return err
		}
	}
	plans, err := s.source.NamedPlans(s.config.ownLimits(limitsFor))
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys.UpdateNamed(plans)
	s.limitsChanged()
	return nil
}

func (s controls[T]) Counts(m Measure) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source.All.List().Counts(m)
}

func (s controls[T]) Pause()  { s.setPaused(true) }
func (s controls[T]) Resume() { s.setPaused(false) }

func (s controls[T]) setPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = paused
	s.wakeAll()
}

func (s controls[T]) PassUpTo(n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.charged >= s.passUpTo && s.charged < n {
		s.queue.Postpone(s.now())
		s.waiters.sleeper.Wake()
	}
	s.passUpTo = n
}

func (s controls[T]) Redate(charges []frontend.Charge) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.redate(0, func(yield func(frontend.Charge)) {
		for _, c := range charges {
			yield(c)
		}
	})
}

func (s controls[T]) NextRelease() (time.Time, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := min(s.queue.NextRelease()-s.now(), limit.MaxPeriod)
	if s.paused {
		wait = limit.MaxPeriod
	}
	return time.Now().Add(wait), s.queue.Waiting()
}
