//go:build !linux || portable

package linerate

import "errors"

// Only Linux can widen a pipe or splice, so elsewhere there is never a lane.

const widePipe, widestPipe = 0, 0

func widen(descriptor, int) {}

type lane struct{}

func newLane(_, _ descriptor) *lane { return nil }

func (*lane) peek([]byte, bool) int { return 0 }
func (*lane) move(int64) int64      { return 0 }
func (*lane) read([]byte) error     { return errors.ErrUnsupported }
func (*lane) close()                {}
