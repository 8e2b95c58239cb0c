package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Errors quote nothing from a URL that may have been misread: half of a
// password with a slash in it looks like a port or a path.
var (
	errMalformed = errors.New("the Redis URL is not of the form redis://HOST:PORT/DB?name=NAME (percent-encode a password's special characters)")
	// A default name would make strangers on one server share a limit.
	errNoName    = errors.New("the Redis URL does not say which limit to share; add ?name=NAME")
	errClusterDB = errors.New("a Redis cluster has only database 0; for Sentinels, add &master_name=MASTER")
	errReplica   = errors.New("a shared limit is written at the master, so the Redis URL cannot ask for replicas")
)

// An address is a parsed URL. It has the options for a Sentinel's client, or
// for a cluster's, or for a single server's and, in case that server is a
// node, a cluster's too.
type address struct {
	name  string
	label string // safe to print
	dial  dialFunc

	sentinel *redis.FailoverOptions
	// sentinelAsUser is for Sentinels that turn their default user away. It is nil if the URL names no user.
	sentinelAsUser *redis.FailoverOptions
	single         *redis.Options
	cluster        *redis.ClusterOptions
}

func parseURL(text, password string) (address, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" || u.Fragment != "" {
		return address{}, errMalformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return address{}, errMalformed
	}
	for _, option := range []string{"read_only", "replica_only", "route_by_latency", "route_randomly"} {
		if query.Has(option) {
			return address{}, errReplica
		}
	}
	a := address{name: query.Get("name")}
	if a.dial, err = dialerFor(u, query); err != nil {
		return address{}, err
	}
	if u.Scheme == "rediss" || query.Has("master_name") {
		a.dial = untilAnswered(a.dial)
	}
	for _, option := range append(tlsOptions, "name") {
		query.Del(option)
	}
	// The caller retries, and knows what a lost reply means for a write.
	query.Set("max_retries", "-1")
	query.Set("dialer_retries", "1")
	query.Set("context_timeout_enabled", "true")
	// A short-lived process should not pay for round trips that it has no use for.
	query.Set("protocol", "2")
	query.Set("disable_identity", "true")
	u.RawQuery = query.Encode()

	switch {
	case query.Has("master_name"):
		err = a.parseSentinel(u, password)
	case query.Has("addr"):
		err = a.parseCluster(u, password)
	default:
		err = a.parseSingle(u, password)
	}
	if err == nil && a.name == "" {
		err = errNoName
	}
	return a, err
}

func (a *address) parseSingle(u *url.URL, password string) (err error) {
	if a.single, err = redis.ParseURL(u.String()); err != nil {
		return errMalformed
	}
	a.single.Dialer = a.dial
	a.single.Password = cmp.Or(a.single.Password, password)
	_ = a.parseCluster(u, password) // if the URL does not suit a cluster, a node's refusal stands
	a.setLabel(u, a.single.Addr, a.single.DB)
	return nil
}

func (a *address) parseCluster(u *url.URL, password string) error {
	options, err := redis.ParseClusterURL(u.String())
	if err != nil {
		return errMalformed
	}
	if db := strings.Trim(u.Path, "/"); db != "" && db != "0" {
		return errClusterDB
	}
	options.Password = cmp.Or(options.Password, password)
	options.Dialer = a.dial
	a.cluster = options
	a.setLabel(u, options.Addrs[0], 0)
	return nil
}

// parseSentinel uses one password for the Sentinels and the master, unless the
// URL gives the master its own with &username= and &password=.
func (a *address) parseSentinel(u *url.URL, password string) error {
	options, err := redis.ParseFailoverURL(u.String())
	if err != nil || options.MasterName == "" {
		return errMalformed
	}
	options.Dialer = a.dial
	// go-redis leaves a Sentinel that has gone silent only if a read times out before the dial that it is part of.
	options.ReadTimeout = cmp.Or(options.ReadTimeout, 3*time.Second)
	options.Password = cmp.Or(options.Password, options.SentinelPassword, password)
	options.SentinelPassword = cmp.Or(options.SentinelPassword, password)
	if options.Username == "" && options.SentinelUsername != "" {
		// The user is the master's. Sentinels have users of their own, and mostly just the default one.
		options.Username = options.SentinelUsername
		a.sentinelAsUser = new(*options)
		options.SentinelUsername = ""
	}
	a.sentinel = options
	a.setLabel(u, options.SentinelAddrs[0], options.DB)
	a.label += "&master_name=" + url.QueryEscape(options.MasterName)
	return nil
}

func (a *address) setLabel(u *url.URL, host string, db int) {
	a.label = fmt.Sprintf("%s://%s/%d?name=%s", u.Scheme, host, db, url.QueryEscape(a.name))
}
