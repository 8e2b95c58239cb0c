package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/adrg/xdg"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/report"
	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/filestore"
	"github.com/throttle/throttle/shaper/store/redisstore"
)

const passwordVariable = "THROTTLE_REDIS_PASSWORD"

// sharingFlags put a limit in a store that processes share.
type sharingFlags struct {
	shared   string
	fallback []shaper.Limit

	store store.Store // nil until share has opened one
	news  chan storeNews
}

func (o *sharingFlags) flags() cli.Flags {
	return cli.Flags{
		{Name: "shared", Arg: "STORE", Group: cli.Sharing, Set: cli.Text(&o.shared), Offer: cli.Files,
			Excludes: []string{"time", "textbook"}, Why: "a shared limit runs on its store's clock, by the exact rules",
			Help: "share the limit with other processes: a name, a path, or redis://HOST:PORT/DB?name=NAME"},
		{Name: "fallback", Arg: "LIMIT", Group: cli.Sharing, Needs: "shared", Repeats: true, Set: cli.LimitList(&o.fallback),
			Help: "a limit of our own while the store is away"},
	}
}

// openStore reads --shared. It touches neither the file nor the server.
func (o *sharingFlags) openStore() (store.Store, error) {
	const redisHint = "for Redis or Valkey, write redis://HOST:PORT/DB?name=NAME"
	name := o.shared
	switch _, last := filepath.Split(name); {
	case strings.Contains(name, "://") || strings.HasPrefix(name, "redis:"):
		s, err := redisstore.Open(name, os.Getenv(passwordVariable))
		if err != nil {
			return nil, cli.Usagef("--shared: %w", err)
		}
		return s, nil
	case regexp.MustCompile(`^[^/]+:\d+(/\d+)?$|\?name=|:.*@`).MatchString(name):
		// As a file, it would quietly give each host a limit of its own. It may hold a password, too.
		return nil, cli.Usagef("--shared looks like a server's address, but has no scheme").Hint(redisHint)
	case last == "" || last == "." || last == "..":
		return nil, cli.Usagef("--shared %s names a folder", report.Printable(name)).Hint("give a name such as api, or a file's path such as ./api")
	case last != name:
		return filestore.New(name), nil
	}
	path, err := xdg.StateFile(filepath.Join("throttle", o.shared))
	if err != nil {
		return nil, cli.Failed(fmt.Errorf("--shared: %w", err)).Hint("set XDG_STATE_HOME, or give a path with a slash")
	}
	return filestore.New(path), nil
}

// explainStoreError gives a store's error its status and hint. Any other
// error goes to otherwise.
func explainStoreError(err error, otherwise error) error {
	switch conflict, ok := errors.AsType[*shaper.ConflictError](err); {
	case ok && conflict.EveryKey:
		return cli.Failed(err).Hint("give the same limit, or first refill every key: throttle take --reset --shared STORE")
	case ok && conflict.Key != "":
		return cli.Failed(err).Hint("give the same limit, or replace it: throttle take --reset --shared STORE --key KEY --rate LIMIT")
	case ok:
		return cli.Failed(err).Hint("give the same limit, or replace it: throttle take --reset --shared STORE --rate LIMIT")
	case errors.Is(err, redisstore.ErrPassword):
		return cli.Failed(err).Hint("set %s", passwordVariable)
	case errors.Is(err, store.ErrUnusable):
		return cli.Failed(err)
	}
	return otherwise
}

// share puts --shared and --fallback into config.
func (o *sharingFlags) share(config *shaper.Config) (err error) {
	if o.shared == "" {
		return nil
	}
	if len(config.Limits) == 0 {
		return checkLimits(*config)
	}
	if o.store, err = o.openStore(); err != nil {
		return err
	}
	o.news = make(chan storeNews, 16)
	tell := func(news storeNews) {
		select {
		case o.news <- news:
		default: // stderr is stalled, and must not stall the limit
		}
	}
	config.Sharing = shaper.Sharing{
		Store: o.store, Fallback: o.fallback,
		Notify:  func(err error) { tell(storeNews{err: err}) },
		Adopted: func(limits []shaper.Limit) { tell(storeNews{adopted: limits}) },
	}
	return nil
}

func (o *sharingFlags) close() {
	if o.store != nil {
		_ = o.store.Close()
	}
}

// storedLimits returns the limits that a store has for a key, or none if it has none.
func storedLimits(s store.Store, key string) (shaper.Limits, error) {
	quota, err := shaper.Peek(context.Background(), shaper.Config{Sharing: shaper.Sharing{Store: s, Key: key}}, shaper.Cost{})
	if errors.Is(err, shaper.ErrNoLimit) {
		return nil, nil
	}
	return quota.Limits, err
}

// newKey is in no line and no argument, so it has the limit for every key.
const newKey = "\x00"

// storeNews is a change of limits, a failure or, if neither, the store's return.
type storeNews struct {
	adopted []shaper.Limit
	err     error
}

// watch has j report the news of its store, and end if that turns out to be
// unusable. Dropping says what j does while the store is away.
func (o *sharingFlags) watch(j *job, dropping bool) {
	if o.store == nil {
		return
	}
	j.shared = true
	run := j.run
	j.run = func(ctx context.Context) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		var unusable error
		var watching sync.WaitGroup
		over := make(chan struct{})
		watching.Go(func() {
			for unusable == nil {
				select {
				case news := <-o.news:
					unusable = o.reportStore(news, dropping)
				case <-over:
					if len(o.news) == 0 {
						return
					}
				}
			}
			cancel(unusable)
		})
		err := run(ctx)
		close(over)
		watching.Wait()
		return cmp.Or(unusable, err)
	}
}

// reportStore prints the news, or returns the error that ends the run.
func (o *sharingFlags) reportStore(news storeNews, dropping bool) error {
	name := o.store.String()
	switch {
	case news.adopted != nil:
		report.Notice("%s: %s", name, adoptedNotice(news.adopted))
	case news.err == nil:
		report.Notice("the store is back: %s", name)
	case errors.Is(news.err, store.ErrUnusable):
		return explainStoreError(news.err, nil)
	case len(o.fallback) > 0:
		report.Notice("the store is away, falling back to %s: %v", shaper.Limits(o.fallback), news.err)
	case dropping:
		report.Notice("the store is away, dropping what cannot wait: %v", news.err)
	default:
		report.Notice("the store is away, waiting for it: %v", news.err)
	}
	return nil
}

func adoptedNotice(limits shaper.Limits) string {
	return "another process changed the limit to " + limits.String()
}

// storeFile is the state file, if there is one, so that no output overwrites it.
func (o *sharingFlags) storeFile() namedFile {
	if s, ok := o.store.(*filestore.Store); ok {
		return fileAt(s.String())
	}
	return namedFile{}
}
