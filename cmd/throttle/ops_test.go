//go:build unix

package main

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/throttle/throttle/shaper/store/storetest"
)

// The scripts in testdata/ops are bash where they need processes side by side.
// Those in testdata/ops/stores run once on a file and once on Redis, as $STORE.
// Those in testdata/ops/redis have a server on port $REDIS, and "redis kill" and
// "redis start".
func TestOpsScripts(t *testing.T) {
	t.Parallel()
	t.Run("local", func(t *testing.T) { runOpsScripts(t, "testdata/ops", false) })
	t.Run("file", func(t *testing.T) { runOpsScripts(t, "testdata/ops/stores", false) })
	t.Run("redis", func(t *testing.T) { runOpsScripts(t, "testdata/ops/stores", true) })
	t.Run("faults", func(t *testing.T) { runOpsScripts(t, "testdata/ops/redis", true) })
}

func runOpsScripts(t *testing.T, dir string, onRedis bool) {
	t.Parallel()
	scripts, err := filepath.Glob(filepath.Join(dir, "*.txtar"))
	if err != nil {
		t.Fatal(err)
	}
	for _, script := range scripts {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			var server *storetest.Redis
			if onRedis {
				server = storetest.StartRedis(t)
			}
			testscript.Run(t, opsParams(script, server))
		})
	}
}

const untilTrue = "until_true() { for _ in $(seq 3000); do \"$@\" && return; sleep 0.01; done; echo \"never: $*\" >&2; exit 1; }\n"

func opsParams(script string, server *storetest.Redis) testscript.Params {
	return testscript.Params{
		Files: []string{script},
		Setup: func(env *testscript.Env) error {
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, "state"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("STORE", "api")
			if server != nil {
				_, port, _ := net.SplitHostPort(server.Addr)
				env.Setenv("STORE", server.URL("api"))
				env.Setenv("REDIS", port)
			}
			// Every bash script can wait for a condition, and stops at a failure.
			prelude := filepath.Join(env.WorkDir, "prelude.sh")
			env.Setenv("BASH_ENV", prelude)
			return os.WriteFile(prelude, []byte("set -e\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"+untilTrue), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": expectStatus,
			"redis": func(_ *testscript.TestScript, _ bool, args []string) {
				map[string]func(){"kill": server.Kill, "start": server.Start}[args[0]]()
			},
		},
	}
}
