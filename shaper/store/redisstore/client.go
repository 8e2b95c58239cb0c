package redisstore

import (
	"context"
	"errors"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A connection finds the go-redis client that suits the servers, and keeps it.
type connection struct {
	address address

	mu       sync.Mutex
	client   redis.UniversalClient // nil until one of a cluster's nodes has answered
	replaced bool
	closed   bool
}

func newConnection(a address) *connection {
	c := &connection{address: a}
	switch {
	case a.sentinel != nil:
		c.client = redis.NewFailoverClient(a.sentinel)
	case a.single != nil:
		c.client = redis.NewClient(a.single)
	}
	return c
}

func (c *connection) get(ctx context.Context) (redis.UniversalClient, error) {
	c.mu.Lock()
	client := c.client
	c.mu.Unlock()
	if client != nil {
		return client, nil
	}
	found, err := findCluster(ctx, *c.address.cluster)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		c.client = found
	}
	if c.client != found || c.closed {
		_ = found.Close() // it was never used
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

// replace is told of a client's error. If that shows another kind of client to
// be right, it makes one, and reports that the call should be repeated.
func (c *connection) replace(failed redis.UniversalClient, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch a := c.address; {
	case c.client != failed:
		return true
	case c.closed || c.replaced:
		return false
	case a.single != nil && a.cluster != nil && isFromCluster(err):
		c.client = redis.NewClusterClient(a.cluster)
	case a.sentinelAsUser != nil && isFromSentinels(err) && (redis.IsAuthError(err) || redis.IsPermissionError(err)):
		c.client = redis.NewFailoverClient(a.sentinelAsUser)
	default:
		return false
	}
	c.replaced = true
	_ = failed.Close() // its calls have been refused
	return true
}

func (c *connection) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.client == nil {
		return nil
	}
	if err := c.client.Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}
