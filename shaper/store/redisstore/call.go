package redisstore

import (
	"bytes"
	_ "embed"
	"math/rand/v2"
	"slices"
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
	c := &call{
		requests:  requests,
		revisions: make([]uint64, len(requests)),
		keys:      slices.Grow(keys, len(requests)),
		args:      make([]any, 0, 3*len(requests)+1),
	}
	size := 0
	for _, r := range requests {
		size += 3*longestField + len(r.State)
	}
	text := make([]byte, 0, size) // holds the arguments of them all
	mustExist := bytes.Repeat([]byte("0"), len(requests))
	for i, r := range requests {
		if r.MustExist {
			mustExist[i] = '1'
		}
		start := len(text)
		if r.Revision == 0 {
			text = append(text, "absent"...)
		} else {
			text = appendField(text, r.Revision)
		}
		middle := len(text)
		c.revisions[i] = r.Revision
		if r.State != nil {
			// A counter would start over whenever the key expires or the server
			// restarts, and an old revision could then pass for a new one.
			c.revisions[i] = rand.Uint64() | 1
			text = appendField(text, c.revisions[i])
			text = appendField(text, store.Format)
			text = append(text, r.State...)
		}
		c.keys = append(c.keys, s.keyOf(r.Name))
		c.args = append(c.args, text[start:middle], text[middle:], r.Keep.Milliseconds()+1)
	}
	c.args = append(c.args, mustExist)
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
	if len(values) < timeFields || len(values)%2 != 0 {
		return nil, errForeign
	}
	first := len(replies)
	for i, r := range c.requests {
		replies = append(replies, store.Reply{Revision: c.revisions[i], Written: r.State != nil})
	}
	for exception := range slices.Chunk(values[timeFields:], 2) {
		number, _ := exception[0].(int64)
		if number < 1 || number > int64(len(c.requests)) {
			return nil, errForeign
		}
		var reply store.Reply
		if value, present := exception[1].(string); present {
			if reply, err = parseValue(value); err != nil {
				return nil, err
			}
		}
		// A cluster's client sends a call again if its reply is lost. It then finds its own write.
		if expected := &replies[first+int(number)-1]; !expected.Written || reply.Revision != expected.Revision {
			*expected = reply
		}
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
