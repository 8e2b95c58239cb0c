// Package redisstore keeps a shared limit in Redis or Valkey, for processes on
// several hosts. They all go by the server's clock, so theirs need not agree.
package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/shaper/store"
)

// keyPrefix comes before a limit's name in its Redis key.
const keyPrefix = "throttle:"

// The scripts only move bytes: the algorithms run in Go, between the two.
var (
	load = redis.NewScript(`
		local held = redis.call('HMGET', KEYS[1], 'throttle-state', 'revision', 'state')
		local now = redis.call('TIME')
		local absent = redis.call('EXISTS', KEYS[1]) == 0
		return {absent and ARGV[1] or held[1] or '', held[2] or '0', held[3] or '', now[1], now[2]}`)

	swap = redis.NewScript(`
		if redis.call('EXISTS', KEYS[1]) == 0 then
			if ARGV[2] ~= '0' then return 0 end
		else
			local held = redis.call('HMGET', KEYS[1], 'throttle-state', 'revision')
			if held[1] ~= ARGV[1] or held[2] ~= ARGV[2] then return 0 end
		end
		redis.call('HSET', KEYS[1], 'throttle-state', ARGV[1], 'revision', ARGV[3], 'state', ARGV[4])
		redis.call('PEXPIRE', KEYS[1], ARGV[5])
		return 1`)
)

// ErrPassword matches the error of a server that does not accept our password.
var ErrPassword = store.Unusable(errors.New("the password is missing or wrong"))

var errForeign = store.Unusable(errors.New("the key holds something that is not throttle's state, so it was left alone; choose another ?name="))

// A Store is a [store.Store] in one Redis key.
type Store struct {
	client *redis.Client
	key    []string
	label  string
}

// Open returns the store at redis://[USER:PASSWORD@]HOST:PORT/DB?name=NAME, or
// at rediss://... over TLS. If the URL has no password, password is used.
// Open only checks the URL; connections are made when they are needed.
func Open(url, password string) (*Store, error) {
	options, name, label, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	if options.Password == "" {
		options.Password = password
	}
	return &Store{redis.NewClient(options), []string{keyPrefix + name}, label}, nil
}

// Load returns the key's content and the server's clock, in one round trip.
func (s *Store) Load(ctx context.Context) (store.Snapshot, error) {
	reply, err := load.Run(ctx, s.client, s.key, store.Format).StringSlice()
	if err != nil {
		return store.Snapshot{}, s.named(err)
	}
	snapshot, err := parseReply(reply)
	return snapshot, s.named(err)
}

func parseReply(reply []string) (store.Snapshot, error) {
	if len(reply) != 5 {
		return store.Snapshot{}, errForeign
	}
	format, err := strconv.Atoi(reply[0])
	if err != nil || format < 1 {
		return store.Snapshot{}, errForeign
	}
	if err := store.CheckFormat(format); err != nil {
		return store.Snapshot{}, err
	}
	revision, errRevision := strconv.ParseUint(reply[1], 10, 64)
	seconds, errSeconds := strconv.ParseInt(reply[3], 10, 64)
	micros, errMicros := strconv.ParseInt(reply[4], 10, 64)
	if errors.Join(errRevision, errSeconds, errMicros) != nil {
		return store.Snapshot{}, errForeign
	}
	return store.Snapshot{State: []byte(reply[2]), Revision: revision, Now: time.Unix(seconds, micros*1000)}, nil
}

// Swap stores state if the key is still at revision, and lets it expire after keep.
func (s *Store) Swap(ctx context.Context, revision uint64, state []byte, keep time.Duration) (bool, error) {
	// A counter would start over whenever the key expires or the server
	// restarts, and an old revision could then pass for a new one.
	next := rand.Uint64() | 1
	swapped, err := swap.Run(ctx, s.client, s.key, store.Format, revision, next, state, keep.Milliseconds()+1).Bool()
	return swapped, s.named(err)
}

// Close closes the connections.
func (s *Store) Close() error { return s.client.Close() }

// String returns the URL without its password or options.
func (s *Store) String() string { return s.label }

// named puts the store's name in front of err, and marks what will not pass.
func (s *Store) named(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		err = errForeign
	case redis.IsAuthError(err):
		err = ErrPassword
	case refusedForGood(err), errors.As(err, new(*tls.CertificateVerificationError)):
		err = store.Unusable(err)
	}
	return fmt.Errorf("%s: %w", s.label, err)
}

// refusedForGood reports whether the server answered with an error that is not
// one of those it gives while it starts, fails over or is overloaded.
func refusedForGood(err error) bool {
	if _, answered := errors.AsType[redis.Error](err); !answered {
		return false
	}
	for _, passing := range []string{"LOADING", "BUSY", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "NOREPLICAS", "MISCONF", "OOM", "max number of clients"} {
		if redis.HasErrorPrefix(err, passing) {
			return false
		}
	}
	return true
}
