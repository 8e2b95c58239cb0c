package redisstore

import (
	"cmp"
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A connection finds the go-redis client that suits the servers, and keeps it.
type connection struct {
	mu      sync.Mutex
	address address
	client  redis.UniversalClient // nil until one is needed
	closed  bool
}

func (c *connection) get(ctx context.Context) (redis.UniversalClient, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch a := c.address; {
	case c.closed:
		return nil, redis.ErrClosed
	case c.client != nil:
	case a.sentinel != nil:
		c.client = redis.NewFailoverClient(a.sentinel)
	case a.single != nil:
		c.client = redis.NewClient(a.single)
	default:
		c.mu.Unlock()
		found, err := findCluster(ctx, *a.cluster)
		c.mu.Lock()
		if err != nil {
			return nil, err
		}
		if c.client != nil || c.closed {
			_ = found.Close() // it came too late to be used
		} else {
			c.client = found
		}
		return cmp.Or[redis.UniversalClient](c.client, found), nil
	}
	return c.client, nil
}

// findCluster asks all the named nodes at once, and returns a client that has
// learnt of the others from the first to answer. go-redis would ask them in
// turn, and spend the caller's time on one that hangs.
func findCluster(ctx context.Context, options redis.ClusterOptions) (*redis.ClusterClient, error) {
	type answer struct {
		client *redis.ClusterClient
		err    error
	}
	answers := make(chan answer, len(options.Addrs))
	var found *redis.ClusterClient
	for _, addr := range options.Addrs {
		own := options
		own.Addrs = []string{addr}
		client := redis.NewClusterClient(&own)
		defer func() {
			if client != found {
				_ = client.Close() // which ends its wait
			}
		}()
		go func() {
			answers <- answer{client, client.ForEachMaster(ctx, func(context.Context, *redis.Client) error { return nil })}
		}()
	}
	var failure error
	for range options.Addrs {
		select {
		case a := <-answers:
			if a.err == nil {
				found = a.client
				return found, nil
			}
			if failure == nil || isRefusal(a.err) { // that says more than a node that is down
				failure = a.err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, failure
}

// shouldRepeat is told of a client's error. It reports whether the call should
// go to another client: the error shows that another kind is right, or the
// client has been dropped meanwhile.
func (c *connection) shouldRepeat(failed redis.UniversalClient, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch a := &c.address; {
	case c.client != failed:
		return true
	case a.single != nil && a.cluster != nil && isFromCluster(err):
		a.single = nil
	case a.sentinelAsUser != nil && isFromSentinels(err) && (redis.IsAuthError(err) || redis.IsPermissionError(err)):
		a.sentinel, a.sentinelAsUser = a.sentinelAsUser, nil
	default:
		return false
	}
	c.client = nil
	_ = failed.Close() // its calls have been refused
	return true
}

// drop closes a client, which interrupts its calls. The next call gets a new one.
func (c *connection) drop(client redis.UniversalClient) {
	c.mu.Lock()
	if c.client == client {
		c.client = nil
	}
	c.mu.Unlock()
	_ = client.Close() // it may be closed already
}

func (c *connection) close() {
	c.mu.Lock()
	c.closed = true
	client := c.client
	c.mu.Unlock()
	if client != nil {
		c.drop(client)
	}
}
