package shaper

// A Driver is a [Shaper] with the further controls that a front end needs.
// Packages linerate and udp are built on it; most programs want a plain Shaper.
//
// Under a Driver, a unit that has been given to Forward counts as queued until
// the front end reports it as Sent or Lost. So "forwarded" means that it
// reached the output.
type Driver[T any] struct{ *Shaper[T] }

// DriverOptions say how a [Driver] moves units. They change no limit.
type DriverOptions[T any] struct {
	Async   bool
	InSteps bool
	Split   func(run T, room Cost) (head, tail T)
}

// NewDriver is [New] for a front end.
func NewDriver[T any](config Config, hooks Hooks[T], options DriverOptions[T]) (*Driver[T], error) {
	config.Async, config.InSteps, hooks.Split = options.Async, options.InSteps, options.Split
	s, err := New(config, hooks)
	if err != nil {
		return nil, err
	}
	s.tally.confirms = true
	return &Driver[T]{s}, nil
}

// Sent counts as forwarded what was given to Forward and has reached the output.
func (d *Driver[T]) Sent(cost Cost) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tally.forwarded = d.tally.forwarded.plus(cost)
}

// Lost counts as dropped what was given to Forward but did not reach the output.
func (d *Driver[T]) Lost(cost Cost, why Reason) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tally.drop(cost, why)
}
