package shaper

// settle makes what was charged at since count as if it had left now.
func (s *Shaper[T]) settle(since instant, batches ...[]item[T]) {
	now := s.now()
	var total Cost
	var byFlow map[*flow[T]]Cost
	if s.hooks.Key != nil && now-since > catchUp { // only a stall is worth the map
		byFlow = map[*flow[T]]Cost{}
	}
	for _, batch := range batches {
		for i := range batch {
			if it := &batch[i]; it.flow != nil {
				total = total.plus(it.cost)
				if byFlow != nil {
					byFlow[it.flow] = byFlow[it.flow].plus(it.cost)
				}
			}
		}
	}
	s.limits.settle(total, since, now)
	for f, cost := range byFlow {
		s.keys.limitsOf(f).settle(cost, since, now)
	}
}
