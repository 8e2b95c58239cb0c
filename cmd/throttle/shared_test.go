//go:build unix

package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/throttle/throttle/shaper/store/storetest"
)

// runOnStore runs a script of testdata/ops with another $STORE. Its command
// "fail" calls fail.
func runOnStore(t *testing.T, script, url string, fail func()) {
	params := opsParams(script, nil)
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		defer env.Setenv("STORE", url)
		return setup(env)
	}
	params.Cmds["fail"] = func(*testscript.TestScript, bool, []string) { fail() }
	testscript.Run(t, params)
}

func TestKeysOnACluster(t *testing.T) {
	t.Parallel()
	runOnStore(t, "testdata/ops/stores/keys.txtar", storetest.StartCluster(t)[0].URL("api"), nil)
}

func TestADeadShardIsOneOutage(t *testing.T) {
	t.Parallel()
	nodes := storetest.StartCluster(t)
	// The main key, throttle:api, is on the third shard.
	runOnStore(t, "testdata/ops/cluster/shard.txtar", nodes[0].URL("api"), nodes[1].Kill)
}

func TestKeysOnValkey(t *testing.T) {
	t.Parallel()
	runOnStore(t, "testdata/ops/stores/keys.txtar", storetest.StartValkey(t).URL("api"), nil)
}

func TestASentinelFailoverLosesNoLine(t *testing.T) {
	t.Parallel()
	servers := storetest.StartSentinel(t)
	runOnStore(t, "testdata/ops/sentinel/failover.txtar", servers.URL("api"), servers.Master.Kill)
}

func FuzzParseHold(f *testing.F) {
	for _, seed := range []string{"30", "1.5\r\n", "2min", "Wed, 21 Oct 2015 07:28:00 GMT", "-1", "1e99"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if hold, err := parseHold(text); hold < 0 || err != nil && hold != 0 {
			t.Errorf("parseHold(%q) = %v, %v", text, hold, err)
		}
	})
}

func TestHoldTakesWhatHeadersSay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)))
		for text, want := range map[string]time.Duration{
			"30": 30 * time.Second, " 1.5\r": 1500 * time.Millisecond, "2min": 2 * time.Minute, "0": 0,
			"Sat, 14 Mar 2026 10:00:00 GMT": time.Hour, "Saturday, 14-Mar-26 10:00:00 GMT": time.Hour, "Sat Mar 14 10:00:00 2026": time.Hour,
			"1773478860": time.Minute, "1773478860.5": 60500 * time.Millisecond, "1773478860000": time.Minute, "1773478000": 0,
		} {
			if got, err := parseHold(text); got != want || err != nil {
				t.Errorf("parseHold(%q) = %v, %v", text, got, err)
			}
		}
	})
	for _, text := range []string{"", "-1", "soon", "NaN", "99999999999", "Wed, 21 Oct 2015 07:28:00 PST", "Saturday, 14-Mar-26 10:00:00 PST"} {
		if got, err := parseHold(text); err == nil {
			t.Errorf("parseHold(%q) = %v", text, got)
		}
	}
}
