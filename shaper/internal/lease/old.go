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
func (s *Set) HasOwnLimits() bool                { return s.proposal != nil }
func (s *Set) Err() error                        { return s.client.err }
func (s *Set) Covers(c cost, now instant) bool   { return s.lease.covers(c, now) || s.client.err != nil }
func (s *Set) RestsAt() instant                  { return s.synced + time.Second }
func (c *Client) RefreshIfStale(now instant) instant {
	return c.readMainIfStale(context.Background(), now)
}
func (s *Set) IsAtHand(c cost, now instant) bool { return s.Lacks(c, now) }
