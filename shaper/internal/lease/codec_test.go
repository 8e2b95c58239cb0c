package lease

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/filestore"
	"github.com/throttle/throttle/shaper/store/redisstore"
	"github.com/throttle/throttle/shaper/store/storetest"
)

// A release is a store's contents as an earlier release left them. They must never be written again.
type release struct {
	file, redis string    // in testdata/state
	soonAfter   time.Time // they were written
	check       func(*testing.T, store.Store)
}

var releases = map[string]release{
	// take -r 10/h -r 20/day,token -n 7
	"format 1": {"format-1-take", "format-1-redis.json", time.Unix(1_799_068_200, 0), func(t *testing.T, s store.Store) {
		p := sharing(t, s, "10/h", "20/day")
		equal(t, "passed", p.spend(p.Main(), 9), 3)
	}},
	// seven lines "ann", through --key line -r 10/h --total 20/day,token --drop
	"format 2": {"format-2", "format-2-redis.json", time.Unix(1799096975, 0), func(t *testing.T, s store.Store) {
		p := joined(t, Config{Store: s, Limits: propose("20/day"), KeyLimits: propose("10/h")})
		equal(t, "passed of the key", p.spend(p.key("ann", nil), 9), 3)
		equal(t, "passed of the total", p.spend(p.Main(), 20), 13)
	}},
}

func golden(name string) []byte {
	return must(os.ReadFile(filepath.Join("../../../testdata/state", name)))
}

func TestAFileOfAnEarlierReleaseKeepsItsSpentQuota(t *testing.T) {
	for name, r := range releases {
		bubble(t, name, func(t *testing.T) {
			time.Sleep(time.Until(r.soonAfter))
			path := filepath.Join(t.TempDir(), "state")
			equal(t, "copying", os.WriteFile(path, golden(r.file), 0o600), nil)
			r.check(t, filestore.New(path))
		})
	}
}

// backdated is a store whose clock is behind.
type backdated struct {
	store.Store
	by time.Duration
}

func (b backdated) Swap(ctx context.Context, requests []store.Request) ([]store.Reply, time.Time, error) {
	replies, now, err := b.Store.Swap(ctx, requests)
	return replies, now.Add(-b.by), err
}

func TestRedisOfAnEarlierReleaseKeepsItsSpentQuota(t *testing.T) {
	server := storetest.StartRedis(t)
	for name, r := range releases {
		t.Run(name, func(t *testing.T) {
			// The file has the commands that restore the data or, in format 1, only the state.
			var commands [][]any
			if data := golden(r.redis); json.Unmarshal(data, &commands) != nil {
				commands = [][]any{{"HSET", "throttle:api", "throttle-state", 1, "revision", 7, "state", data}}
			}
			server.Do("FLUSHALL")
			for _, command := range commands {
				server.Do(command...)
			}
			s := must(redisstore.Open(server.URL("api"), ""))
			t.Cleanup(func() { _ = s.Close() })
			r.check(t, backdated{s, time.Since(r.soonAfter)})
		})
	}
}
