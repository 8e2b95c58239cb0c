package udp

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper"
	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/filestore"
)

// A muteStore can be told to answer no more.
type muteStore struct {
	store.Store
	isMute  atomic.Bool
	waiting atomic.Int32 // calls
}

func (s *muteStore) Swap(ctx context.Context, requests []store.Request) ([]store.Reply, time.Time, error) {
	if !s.isMute.Load() {
		return s.Store.Swap(ctx, requests)
	}
	s.waiting.Add(1)
	<-ctx.Done()
	return nil, time.Time{}, ctx.Err()
}

func TestSilentStoreHoldsUpNothingThatIsExemptOrLocal(t *testing.T) {
	for _, queue := range []int64{0, 10} {
		t.Run(fmt.Sprint("queue of ", queue), func(t *testing.T) {
			t.Parallel()
			file := filestore.New(filepath.Join(t.TempDir(), "store"))
			t.Cleanup(func() { file.Close() })
			shared := &muteStore{Store: file}
			server, client := newPeer(t, anyPort), newPeer(t, anyPort)
			config := between(server)
			config.Requests = limited(t, "10/h,token")
			r := &config.Requests
			r.Sharing.Store, r.Queue.Units = shared, queue
			r.Key = ByPayload(func(payload []byte) []byte { return payload })
			r.Pass = func(payload []byte) bool { return string(payload) == "exempt" }
			r.LimitsFor = map[string][]shaper.Limit{"free": {shaper.Unlimited()}, "local": limited(t, "10/h,token,local").Limits}
			relay := start(t, config)
			exchange(client, relay.Addr(), server, "shared")

			shared.isMute.Store(true)
			client.send(relay.Addr(), "needs the store")
			await(t, relay, func(Stats) bool { return shared.waiting.Load() > 0 })
			for _, payload := range []string{"exempt", "free", "local"} {
				exchange(client, relay.Addr(), server, payload)
			}
			if stats := relay.Stats().Requests; stats.StoreErr != nil {
				t.Errorf("they passed only once the store had been given up: %+v", stats)
			}
		})
	}
}

func TestReloadsUnderLoadLoseNothingAndRefillNothing(t *testing.T) {
	server, free, capped := newPeer(t, anyPort), newPeer(t, anyPort), newPeer(t, "127.0.0.2:0")
	plans := func(n int) map[string][]shaper.Limit {
		return map[string][]shaper.Limit{"127.0.0.1": nil, "127.0.0.2/31": limited(t, "70/day").Limits, fmt.Sprintf("10.0.%d.0/24", n): nil}
	}
	config := between(server)
	config.Requests = limited(t, "1/day")
	config.Requests.Key, config.Requests.BySender, config.Requests.LimitsFor = ByIP, true, plans(0)
	relay := start(t, config)
	got := map[string]int{}
	for n := range 100 {
		next, reloaded := plans(n), make(chan error)
		go func() { reloaded <- relay.Shaper(Request).UpdateLimitsFor(next) }()
		capped.send(relay.Addr(), "capped")
		for range 50 {
			free.send(relay.Addr(), "free")
		}
		for got["free"] < 50*(n+1) {
			payload, _ := server.receive()
			got[payload]++
		}
		must(t, <-reloaded)
	}
	equal(t, "datagrams of the limited client", got["capped"], 70)
}
