package redisstore

import (
	_ "embed"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/shaper/store"
)

//go:embed swap.lua
var scriptText string

var script = redis.NewScript(scriptText)

// A call is one run of the script. swap.lua describes its arguments and its reply.
type call struct {
	requests  []store.Request
	revisions []uint64 // that each record has if its request succeeds
	keys      []string
	args      []any
	result    *redis.Cmd
}

// newCall prepares the requests. Any keys that are given only choose the server.
func (s *Store) newCall(keys []string, requests []store.Request) *call {
	c := &call{requests: requests, revisions: make([]uint64, len(requests)), keys: keys, args: make([]any, 0, 3*len(requests))}
	for i, r := range requests {
		expected := []byte("absent")
		if r.Revision != 0 {
			expected = appendField(make([]byte, 0, longestField), r.Revision)
		}
		var value []byte
		c.revisions[i] = r.Revision
		if r.State != nil {
			// A counter would start over whenever the key expires or the server
			// restarts, and an old revision could then pass for a new one.
			c.revisions[i] = rand.Uint64() | 1
			value = appendField(make([]byte, 0, 2*longestField+len(r.State)), c.revisions[i])
			value = append(appendField(value, store.Format), r.State...)
		}
		c.keys = append(c.keys, s.keyOf(r.Name))
		c.args = append(c.args, expected, value, r.Keep.Milliseconds()+1)
	}
	return c
}

const longestField = len("18446744073709551615 ")

func appendField(text []byte, n uint64) []byte { return append(strconv.AppendUint(text, n, 10), ' ') }

// timeFields is how many values of the script's reply come before the records.
const timeFields = 2

func (c *call) appendReplies(replies []store.Reply) ([]store.Reply, error) {
	values, err := c.result.Slice()
	if err != nil {
		return nil, err
	}
	if len(values) != timeFields+len(c.requests) {
		return nil, errForeign
	}
	for i, value := range values[timeFields:] {
		var reply store.Reply
		if text, differs := value.(string); differs {
			if reply, err = parseValue(text); err != nil {
				return nil, err
			}
		} else if value == int64(1) {
			reply = store.Reply{Revision: c.revisions[i], Written: c.requests[i].State != nil}
		}
		replies = append(replies, reply)
	}
	return replies, nil
}

// time is the server's clock, in a reply that appendReplies has accepted.
func (c *call) time() time.Time {
	values, _ := c.result.Slice()
	number := func(value any) int64 {
		text, _ := value.(string)
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	return time.Unix(number(values[0]), number(values[1])*int64(time.Microsecond))
}

// parseValue reads "REVISION FORMAT STATE".
func parseValue(value string) (store.Reply, error) {
	revisionText, rest, _ := strings.Cut(value, " ")
	formatText, state, whole := strings.Cut(rest, " ")
	format, err := strconv.Atoi(formatText)
	if !whole || err != nil || format < 1 {
		return store.Reply{}, errForeign
	}
	if err := store.CheckFormat(format); err != nil {
		return store.Reply{}, err
	}
	// The script compares revisions as text, so only our own spelling will do.
	revision, _ := strconv.ParseUint(revisionText, 10, 64)
	if revision == 0 || strconv.FormatUint(revision, 10) != revisionText {
		return store.Reply{}, errForeign
	}
	return store.Reply{Revision: revision, State: []byte(state)}, nil
}
