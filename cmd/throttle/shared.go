package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/adrg/xdg"
	"github.com/redis/go-redis/v9/logging"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/filestore"
	"github.com/throttle/throttle/shaper/store/redisstore"
)

const passwordVariable = "THROTTLE_REDIS_PASSWORD"

// openStore reads --shared. It touches neither the file nor the server.
func (o *options) openStore() (store.Store, error) {
	const redisHint = "for Redis or Valkey, write redis://HOST:PORT/DB?name=NAME"
	switch name := o.shared; {
	case strings.Contains(name, "://") || strings.HasPrefix(name, "redis:"):
		logging.Disable() // we say what is wrong, once
		s, err := redisstore.Open(name, os.Getenv(passwordVariable))
		if err != nil {
			return nil, usagef("--shared: %w", err)
		}
		return s, nil
	case regexp.MustCompile(`^[^/]+:\d+(/\d+)?$|\?name=|:.*@`).MatchString(name):
		// As a file, it would quietly give each host a limit of its own. It may hold a password, too.
		return nil, usagef("--shared looks like a server's address, but has no scheme").hint(redisHint)
	case filepath.Base(name) != name:
		return filestore.New(name), nil
	}
	path, err := xdg.StateFile(filepath.Join("throttle", o.shared))
	if err != nil {
		return nil, failed(fmt.Errorf("--shared: %w", err)).hint("set XDG_STATE_HOME, or give a path with a slash")
	}
	return filestore.New(path), nil
}

// explainStoreError gives a store's error its status and hint. Any other
// error goes to otherwise.
func explainStoreError(err error, otherwise error) error {
	switch {
	case errors.As(err, new(*shaper.ConflictError)):
		return failed(err).hint("give the same limit, or replace it: throttle take --reset --shared STORE --rate LIMIT")
	case errors.Is(err, redisstore.ErrPassword):
		return failed(err).hint("set %s", passwordVariable)
	case errors.Is(err, store.ErrUnusable):
		return failed(err)
	}
	return otherwise
}

// share puts --shared and --fallback into o.shaping. The function that it
// returns closes the store.
func (o *options) share() (release func(), err error) {
	if o.shared == "" {
		return func() {}, nil
	}
	if o.key != "" && !o.given("total") {
		return nil, usagef("with --key, --shared shares --total, and there is none").hint("add --total LIMIT; each key's --rate stays with this process")
	}
	for _, flag := range []string{"time", "textbook"} {
		if o.given(flag) {
			return nil, usagef("--shared and --%s contradict each other", flag).hint("a shared limit runs on its store's clock, by the exact rules")
		}
	}
	if len(o.shaping.Limits) == 0 {
		return nil, o.checkLimits(o.shaping)
	}
	s, err := o.openStore()
	if err != nil {
		return nil, err
	}
	o.storeNews = make(chan storeNews, 16)
	tell := func(news storeNews) {
		select {
		case o.storeNews <- news:
		default: // stderr is stalled, and must not stall the limit
		}
	}
	o.shaping.Sharing = shaper.Sharing{
		Store: s, Fallback: o.fallback,
		Notify:  func(err error) { tell(storeNews{err: err}) },
		Adopted: func(limits []shaper.Limit) { tell(storeNews{adopted: limits}) },
	}
	return func() { _ = s.Close() }, nil
}

// storeNews is a change of limits, a failure or, if neither, the store's return.
type storeNews struct {
	adopted []shaper.Limit
	err     error
}

// report prints the news, or returns the error that ends the run.
func (o *options) reportStore(news storeNews, j *job) error {
	name := o.shaping.Sharing.Store.String()
	switch {
	case news.adopted != nil:
		notice("%s: another process changed the limit to %s", name, shaper.JoinLimits(news.adopted))
	case news.err == nil:
		notice("the store is back: %s", name)
	case errors.Is(news.err, store.ErrUnusable):
		return explainStoreError(news.err, nil)
	case len(o.fallback) > 0:
		notice("the store is away, falling back to %s: %v", shaper.JoinLimits(o.fallback), news.err)
	case o.drop || j.noun == "datagram":
		notice("the store is away, dropping what cannot wait: %v", news.err)
	default:
		notice("the store is away, waiting for it: %v", news.err)
	}
	return nil
}

// storeFile is the state file, if there is one, so that no output overwrites it.
func (o *options) storeFile() namedFile {
	if s, ok := o.shaping.Sharing.Store.(*filestore.Store); ok {
		return fileAt(s.String())
	}
	return namedFile{}
}
