// Package redisstore keeps shared limits in Redis or Valkey, for processes on
// several hosts: on one server, behind Sentinel, or in a cluster. They all go
// by one server's clock, so theirs need not agree.
//
// Failures are returned as errors, so importing this package turns off
// go-redis's log on stderr. A program that wants it calls redis.SetLogger.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/throttle/throttle/shaper/store"
)

func init() { logging.Disable() }

// maxBatch is the most records in one run of the script, which holds up the
// server's other clients for about 2 µs a record.
const maxBatch = 1024

// A Store is a [store.Store] in Redis, with one Redis key for each record.
type Store struct {
	label      string
	mainKey    string
	prefix     string // of the other records' keys
	connection *connection
}

// Open returns the store at redis://[USER:PASSWORD@]HOST:PORT/DB?name=NAME, or
// at rediss://... over TLS. If the URL has no password, password is used.
//
// HOST may be any node of a cluster. With &master_name=MASTER it is a
// Sentinel. Each &addr=HOST:PORT names one more node or Sentinel.
//
// With TLS, &cacert=FILE names the authorities to trust in place of the
// system's, and &cert=FILE&key=FILE a client's certificate.
//
// Open only checks the URL; connections are made when they are needed.
func Open(rawURL, password string) (*Store, error) {
	address, err := parseURL(rawURL, password)
	if err != nil {
		return nil, err
	}
	return &Store{
		label:      address.label,
		mainKey:    "throttle:" + address.name,
		prefix:     "throttle-key:" + url.QueryEscape(address.name) + ":",
		connection: &connection{address: address},
	}, nil
}

// keyOf escapes the name. Without a colon it cannot reach another store's keys,
// and without braces it cannot choose a cluster's shard.
func (s *Store) keyOf(name string) string {
	if name == store.Main {
		return s.mainKey
	}
	return s.prefix + url.QueryEscape(name)
}

// Swap carries out the requests. The time is that of the server with the main key.
func (s *Store) Swap(ctx context.Context, requests []store.Request) ([]store.Reply, time.Time, error) {
	replies := make([]store.Reply, 0, len(requests))
	var now time.Time
	for batch := range slices.Chunk(requests, maxBatch) {
		calls, err := s.run(ctx, batch)
		if err != nil {
			return nil, now, s.named(err)
		}
		for _, c := range calls {
			if replies, err = c.appendReplies(replies); err != nil {
				return nil, now, s.named(err)
			}
		}
		now = calls[0].time()
	}
	return replies, now, nil
}

// run makes the calls for a batch. The first names the main key.
func (s *Store) run(ctx context.Context, batch []store.Request) (calls []*call, err error) {
	client, err := s.connection.get(ctx)
	if err != nil || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	// go-redis heeds a deadline, but only closing interrupts a read for a cancellation.
	// Waiting on another goroutine instead would cost every call half as much again.
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			s.connection.drop(client)
		}
	})()
	if cluster, ok := client.(*redis.ClusterClient); ok {
		calls, err = s.runOnCluster(ctx, cluster, batch)
	} else {
		c := s.newCall([]string{s.mainKey}, batch)
		c.result = script.Run(ctx, client, c.keys, c.args...)
		calls, err = []*call{c}, c.result.Err()
	}
	if err != nil && s.connection.shouldRepeat(client, err) {
		return s.run(ctx, batch)
	}
	return calls, err
}

// runOnCluster makes a call for each record, as a script's keys must share a
// slot. A pipeline sends them to all the shards at once.
func (s *Store) runOnCluster(ctx context.Context, cluster *redis.ClusterClient, batch []store.Request) ([]*call, error) {
	var calls []*call
	if batch[0].Name != store.Main {
		calls = append(calls, s.newCall([]string{s.mainKey}, nil)) // for the time
	}
	for i := range batch {
		calls = append(calls, s.newCall(nil, batch[i:i+1]))
	}
	// A shard that has not seen the script gets its text in the second round.
	for _, eval := range []func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd{script.EvalSha, script.Eval} {
		pipeline := cluster.Pipeline()
		for _, c := range calls {
			if c.result == nil || lacksScript(c.result.Err()) {
				c.result = eval(ctx, pipeline, c.keys, c.args...)
			}
		}
		if _, err := pipeline.Exec(ctx); err != nil && !lacksScript(err) {
			cluster.ReloadState(ctx) // a shard may have failed over
			return nil, err
		}
	}
	return calls, nil
}

// Durable reports false: a server may restart empty, or be flushed.
func (s *Store) Durable() bool { return false }

// Close closes the connections.
func (s *Store) Close() error {
	s.connection.close()
	return nil
}

// String returns the URL without its password or options.
func (s *Store) String() string { return s.label }
