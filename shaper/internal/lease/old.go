package lease

import (
	"context"
	"time"
)

// These forms go once their callers have moved to those that take a context.

func (s *Set) Fetch(c cost, now instant) instant { return s.FetchContext(context.Background(), c, now) }
func (s *Set) Update(p *Proposal) error          { return s.UpdateContext(context.Background(), p) }
func (s *Set) Reset() error                      { return s.ResetContext(context.Background()) }
func (s *Set) Refill() error                     { return s.RefillContext(context.Background()) }
func (s *Set) Hold(d time.Duration) error        { return s.HoldContext(context.Background(), d) }
func (c *Client) UpdateKeys(p *Proposal) error   { return c.UpdateKeysContext(context.Background(), p) }
func (c *Client) Close()                         { c.CloseContext(context.Background()) }
