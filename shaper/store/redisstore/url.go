package redisstore

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/redis/go-redis/v9"
)

const urlForm = "redis://HOST:PORT/DB?name=NAME"

// parseURL returns the client's options, the limit's name, and a label that is
// safe to print. Errors quote nothing from a URL that may have been misread:
// half of a password with a slash in it looks like a port or a path.
func parseURL(text string) (options *redis.Options, name, label string, err error) {
	malformed := errors.New("the Redis URL is not of the form " + urlForm + " (percent-encode a password's special characters)")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" || u.Fragment != "" {
		return nil, "", "", malformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, "", "", malformed
	}
	name = query.Get("name")
	query.Del("name")
	u.RawQuery = query.Encode()
	if options, err = redis.ParseURL(u.String()); err != nil {
		return nil, "", "", malformed
	}
	if name == "" {
		// A default name would make strangers on one server share a limit.
		return nil, "", "", errors.New("the Redis URL does not say which limit to share; add ?name=NAME")
	}

	// The caller retries, and knows what a lost reply means for a swap.
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.ContextTimeoutEnabled = true
	// A short-lived process should not pay for round trips that it has no use for.
	options.Protocol = 2
	options.DisableIdentity = true

	label = fmt.Sprintf("%s://%s/%d?name=%s", u.Scheme, options.Addr, options.DB, url.QueryEscape(name))
	return options, name, label, nil
}
