package redisstore

import (
	"errors"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/storetest"
)

func open(t *testing.T, url, password string) *Store {
	t.Helper()
	s, err := Open(url, password)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

var (
	read  = []store.Request{{}}
	write = []store.Request{{State: []byte("ours"), Keep: time.Hour}}
)

func errorOf(t *testing.T, s *Store, requests []store.Request) error {
	_, _, err := s.Swap(t.Context(), requests)
	return err
}

func TestConformance(t *testing.T) {
	for name, start := range map[string]func(*testing.T) func(name string) string{
		"Redis":    func(t *testing.T) func(string) string { return storetest.StartRedis(t).URL },
		"Valkey":   func(t *testing.T) func(string) string { return storetest.StartValkey(t).URL },
		"Sentinel": func(t *testing.T) func(string) string { return storetest.StartSentinel(t).URL },
		"cluster":  func(t *testing.T) func(string) string { return storetest.StartCluster(t)[0].URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			urlOf := start(t)
			storetest.Run(t, func(t *testing.T) func() store.Store {
				return func() store.Store { return open(t, urlOf(url.QueryEscape(t.Name())), "") }
			})
		})
	}
}

func TestKeysSpreadOverTheShards(t *testing.T) {
	t.Parallel()
	nodes := storetest.StartCluster(t)
	s := open(t, nodes[0].URL("{one}")+"&addr="+nodes[1].Addr, "")
	for i := range 300 {
		storetest.Put(t, s, "{tag}"+strconv.Itoa(i), []byte("x"))
	}
	for _, node := range nodes {
		if keys, _ := strconv.Atoi(node.Do("DBSIZE")); keys < 60 {
			t.Errorf("a shard has %d of 300 keys", keys)
		}
	}
}

func TestAKeyCannotReachAnotherStore(t *testing.T) {
	server := storetest.StartRedis(t)
	for _, c := range [][2]string{{"a", "b:c"}, {"a:b", "c"}, {"a:b:c", store.Main}, {"a%253Ab", "c"}} {
		s := open(t, server.URL(c[0]), "")
		if got := storetest.Get(t, s, c[1]).State; got != nil {
			t.Errorf("%q reached the record of %s", c, got)
		}
		storetest.Put(t, s, c[1], []byte(c[0]))
	}
}

func TestAServerThatCannotWriteIsOnlyAway(t *testing.T) {
	for name, args := range map[string][]string{
		"a replica":     {"--replicaof", "127.0.0.1", "1"},
		"out of memory": {"--maxmemory", "1"},
	} {
		err := errorOf(t, open(t, storetest.StartRedis(t, args...).URL("x"), ""), write)
		if err == nil || errors.Is(err, store.ErrUnusable) {
			t.Errorf("%s: got %v, want a temporary error", name, err)
		}
	}
}

type serverError string

func (e serverError) Error() string { return string(e) }
func (serverError) RedisError()     {}

func TestErrorsThatRedis6Wraps(t *testing.T) {
	const wrapper = "ERR Error running script (call to f_0123): @user_script:9: @user_script: 9: "
	s := open(t, "redis://127.0.0.1:1/0?name=x", "")
	for text, lasting := range map[string]bool{
		"-READONLY You can't write against a read only replica.":            false,
		"-OOM command not allowed when used memory > 'maxmemory'.":          false,
		"WRONGTYPE Operation against a key holding the wrong kind of value": true,
	} {
		if err := s.named(serverError(wrapper + text)); errors.Is(err, store.ErrUnusable) != lasting {
			t.Errorf("%v: unusable should be %v", err, lasting)
		}
	}
}

func TestGoRedisLeavesStderrAlone(t *testing.T) {
	const variable = "REDISSTORE_TEST_CHILD"
	if os.Getenv(variable) != "" {
		for _, options := range []string{"", "&master_name=main", "&addr=127.0.0.1:1"} {
			if errorOf(t, open(t, "redis://127.0.0.1:1/0?name=x"+options, ""), read) == nil {
				t.Error("a closed port answered")
			}
		}
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	var stderr strings.Builder
	child.Stderr = &stderr
	if err := child.Run(); err != nil || stderr.Len() > 0 {
		t.Errorf("%v: %s", err, &stderr)
	}
}

func TestAHashOfFormat1StillOpens(t *testing.T) {
	server := storetest.StartRedis(t)
	state, err := os.ReadFile("../../../testdata/state/format-1-redis.json")
	if err != nil {
		t.Fatal(err)
	}
	server.Do("HSET", "throttle:x", "throttle-state", "1", "revision", "18128248326429582699", "state", state)
	s := open(t, server.URL("x"), "")
	if got := storetest.Get(t, s, store.Main).State; string(got) != string(state) {
		t.Errorf("read %q", got)
	}
	storetest.Put(t, s, store.Main, []byte("next"))
	if got := server.Do("HGET", "throttle:x", "throttle-state"); got != "2" {
		t.Errorf("after a write the format is %s", got)
	}
}

func TestOtherKeysAreRefusedAndLeftAlone(t *testing.T) {
	server := storetest.StartRedis(t)
	for name, c := range map[string]struct {
		command []any
		want    string
	}{
		"string": {[]any{"SET", "throttle:string", "theirs"}, "not throttle's state"},
		"hash":   {[]any{"HSET", "throttle:hash", "state", "theirs"}, "not throttle's state"},
		"newer":  {[]any{"HSET", "throttle:newer", "throttle-state", "3", "revision", "0"}, "format 3 is newer"},
	} {
		s := open(t, server.URL(name), "")
		if err := must(s.connection.get(t.Context())).Do(t.Context(), c.command...).Err(); err != nil {
			t.Fatal(err)
		}
		before := must(s.connection.get(t.Context())).Dump(t.Context(), s.mainKey).Val()
		err := errorOf(t, s, read)
		if !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), "name="+name) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want its name and %q", name, err, c.want)
		}
		if errorOf(t, s, write) == nil || must(s.connection.get(t.Context())).Dump(t.Context(), s.mainKey).Val() != before {
			t.Errorf("%s was overwritten", name)
		}
	}
}

func TestAKeysRecordOfAnotherTypeIsLeftAlone(t *testing.T) {
	server := storetest.StartRedis(t)
	server.Do("RPUSH", "throttle-key:x:key", "theirs")
	err := errorOf(t, open(t, server.URL("x"), ""), []store.Request{{Name: "key", State: []byte("ours")}})
	if kind := server.Do("TYPE", "throttle-key:x:key"); !errors.Is(err, errForeign) || kind != "list" {
		t.Errorf("got %v, and the key is now a %s", err, kind)
	}
}

func TestTheKeyIsNamedAsWrittenAndExpires(t *testing.T) {
	const name = "a b\r\n'\"*{é}"
	s := open(t, storetest.StartRedis(t).URL(url.QueryEscape(name)), "")
	storetest.Put(t, s, store.Main, []byte("x"))
	if left := must(s.connection.get(t.Context())).PTTL(t.Context(), "throttle:"+name).Val(); left < 50*time.Minute || left > time.Hour+time.Second {
		t.Errorf("the key expires in %v, want an hour", left)
	}
}

func TestAServerThatIsAwayComesBack(t *testing.T) {
	server := storetest.StartRedis(t)
	s := open(t, server.URL("x"), "")
	storetest.Put(t, s, store.Main, []byte("before"))
	stale := storetest.Get(t, s, store.Main).Revision
	server.Kill()
	for range 3 {
		if err := errorOf(t, s, read); err == nil || errors.Is(err, store.ErrUnusable) {
			t.Fatalf("got %v, want a passing error", err)
		}
	}
	server.Start()
	storetest.Put(t, s, store.Main, []byte("after"))
	if storetest.Swap(t, s, store.Request{Revision: stale, State: []byte("stale")}).Written {
		t.Error("a revision from before the restart was accepted")
	}
}

func TestPasswords(t *testing.T) {
	server := storetest.StartRedis(t, "--requirepass", "s3cret")
	inURL := strings.Replace(server.URL("x"), "//", "//:s3cret@", 1)
	for _, s := range []*Store{open(t, server.URL("x"), "s3cret"), open(t, inURL, "ignored")} {
		storetest.Put(t, s, store.Main, []byte("x"))
		if s.String() != server.URL("x") {
			t.Errorf("the store calls itself %s", s)
		}
	}
	for _, wrong := range []string{"", "gu3ss"} {
		err := errorOf(t, open(t, server.URL("x"), wrong), read)
		if !errors.Is(err, ErrPassword) || !errors.Is(err, store.ErrUnusable) || strings.Contains(err.Error(), "gu3ss") {
			t.Errorf("password %q: %v", wrong, err)
		}
	}
}

func TestThePasswordServesAMasterBehindSentinel(t *testing.T) {
	t.Parallel()
	servers := storetest.StartSentinel(t)
	servers.Master.Do("CONFIG", "SET", "requirepass", "s3cret")
	storetest.Put(t, open(t, servers.URL("x"), "s3cret"), store.Main, []byte("x"))
	if err := errorOf(t, open(t, servers.URL("x"), ""), read); !errors.Is(err, ErrPassword) {
		t.Errorf("with no password: %v", err)
	}
	unnamed := strings.TrimSuffix(servers.URL("x"), "&master_name=main")
	if err := errorOf(t, open(t, unnamed, ""), read); err == nil || !strings.Contains(err.Error(), "master_name") {
		t.Errorf("with no master's name: %v", err)
	}
}

func TestADatabaseThatDoesNotExistIsUnusable(t *testing.T) {
	s := open(t, "redis://"+storetest.StartRedis(t).Addr+"/99?name=x", "")
	if err := errorOf(t, s, read); !errors.Is(err, store.ErrUnusable) {
		t.Errorf("got %v", err)
	}
}

func TestBadURLsAreRefusedWithoutQuotingThem(t *testing.T) {
	for _, bad := range []string{
		"redis://:s3cret@127.0.0.1/0",
		"redis://:s3cret/x@127.0.0.1/0?name=x",
		"redis://:12/s3cret@127.0.0.1/0?name=x",
		"redis://:12?s3cret@127.0.0.1/0?name=x",
		"redis://:s3cret%@127.0.0.1/0?name=x",
		"redis://127.0.0.1/zero?name=x",
		"redis://127.0.0.1/0?name=x&s3cret=1",
		"redis:///0?name=x",
		"redis://:s3cret@127.0.0.1/0?name=x&master_name=",
		"redis://:s3cret@127.0.0.1/0?name=x&master_name=m&route_randomly=1",
		"redis://:s3cret@127.0.0.1/3?name=x&addr=127.0.0.1:2",
		"unix:///s3cret?name=x",
	} {
		if _, err := Open(bad, ""); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("Open(%q): %v", bad, err)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for _, options := range []string{"", "&master_name=main&password=p", "&addr=127.0.0.1:2"} {
		f.Add("redis://user:pass@127.0.0.1:1/0?name=x" + options)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := parseURL(text, "from the environment")
		if err == nil && (a.name == "" || strings.Contains(a.label, "@") || a.single == nil && a.cluster == nil && a.sentinel == nil) {
			t.Errorf("%q became %+v", text, a)
		}
	})
}

func FuzzParseValue(f *testing.F) {
	f.Add("12 2 {}")
	f.Fuzz(func(t *testing.T, value string) {
		reply, err := parseValue(value)
		if err == nil && !strings.HasPrefix(value, string(appendField(nil, reply.Revision))) {
			t.Errorf("the script would never match %q with revision %d", value, reply.Revision)
		}
	})
}
