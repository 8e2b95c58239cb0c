package lease

// A claim keeps the limits for a large cost that has to wait, which smaller
// ones would otherwise overtake for ever. Its holder renews it at every trip,
// so it soon lapses if that process is killed.
type claim struct {
	since instant // when its holder began to wait
	due   instant // when its holder will be back
}

// excludes reports whether r must yield to c. Whoever has waited longer need not.
func (c claim) excludes(r request, now instant) bool {
	return now < c.due+poll && now-r.waited > c.since
}

func (l *ledger) withdraw(c claim) {
	if c == l.claim && c != (claim{}) {
		l.claim, l.dirty = claim{}, true
	}
}
