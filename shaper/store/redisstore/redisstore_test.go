package redisstore

import (
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"net/url"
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

func TestConformance(t *testing.T) {
	server := storetest.StartRedis(t)
	storetest.Run(t, func(t *testing.T) func() store.Store {
		return func() store.Store { return open(t, server.URL(url.QueryEscape(t.Name())), "") }
	})
}

func TestOtherKeysAreRefusedAndLeftAlone(t *testing.T) {
	server := storetest.StartRedis(t)
	for name, c := range map[string]struct {
		command []any
		want    string
	}{
		"string": {[]any{"SET", "throttle:string", "theirs"}, "not throttle's state"},
		"hash":   {[]any{"HSET", "throttle:hash", "state", "theirs"}, "not throttle's state"},
		"newer":  {[]any{"HSET", "throttle:newer", "throttle-state", "2", "revision", "0"}, "format 2 is newer"},
	} {
		s := open(t, server.URL(name), "")
		if err := s.client.Do(t.Context(), c.command...).Err(); err != nil {
			t.Fatal(err)
		}
		before := s.client.Dump(t.Context(), s.key[0]).Val()
		_, err := s.Load(t.Context())
		if !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), "name="+name) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want its name and %q", name, err, c.want)
		}
		if swapped, _ := s.Swap(t.Context(), 0, []byte("ours"), time.Hour); swapped || s.client.Dump(t.Context(), s.key[0]).Val() != before {
			t.Errorf("%s was overwritten", name)
		}
	}
}

func TestTheKeyIsNamedAsWrittenAndExpires(t *testing.T) {
	const name = "a b\r\n'\"*{é}"
	s := open(t, storetest.StartRedis(t).URL(url.QueryEscape(name)), "")
	storetest.Put(t, s, []byte("x"))
	if left := s.client.PTTL(t.Context(), "throttle:"+name).Val(); left < 50*time.Minute || left > time.Hour+time.Second {
		t.Errorf("the key expires in %v, want an hour", left)
	}
}

func TestAServerThatIsAwayComesBack(t *testing.T) {
	server := storetest.StartRedis(t)
	s := open(t, server.URL("x"), "")
	storetest.Put(t, s, []byte("before"))
	stale := storetest.Load(t, s).Revision
	server.Kill()
	for range 3 {
		if _, err := s.Load(t.Context()); err == nil || errors.Is(err, store.ErrUnusable) {
			t.Fatalf("got %v, want a passing error", err)
		}
	}
	server.Start()
	storetest.Put(t, s, []byte("after"))
	if swapped, err := s.Swap(t.Context(), stale, nil, time.Hour); swapped || err != nil {
		t.Errorf("Swap at a revision from before the restart = %v, %v", swapped, err)
	}
}

func TestPasswords(t *testing.T) {
	server := storetest.StartRedis(t, "--requirepass", "s3cret")
	inURL := strings.Replace(server.URL("x"), "//", "//:s3cret@", 1)
	for _, s := range []*Store{open(t, server.URL("x"), "s3cret"), open(t, inURL, "ignored")} {
		storetest.Put(t, s, []byte("x"))
		if s.String() != server.URL("x") {
			t.Errorf("the store calls itself %s", s)
		}
	}
	for _, wrong := range []string{"", "gu3ss"} {
		_, err := open(t, server.URL("x"), wrong).Load(t.Context())
		if !errors.Is(err, ErrPassword) || !errors.Is(err, store.ErrUnusable) || strings.Contains(err.Error(), "gu3ss") {
			t.Errorf("password %q: %v", wrong, err)
		}
	}
}

func TestADatabaseThatDoesNotExistIsUnusable(t *testing.T) {
	s := open(t, "redis://"+storetest.StartRedis(t).Addr+"/99?name=x", "")
	if _, err := s.Load(t.Context()); !errors.Is(err, store.ErrUnusable) {
		t.Errorf("got %v", err)
	}
}

func TestACertificateThatIsNotTrustedIsUnusable(t *testing.T) {
	server := httptest.NewUnstartedServer(nil) // the handshake is as far as it gets
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	s := open(t, "rediss://"+server.Listener.Addr().String()+"/0?name=x", "")
	if _, err := s.Load(t.Context()); !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), "certificate") {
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
		"unix:///s3cret?name=x",
	} {
		if _, err := Open(bad, ""); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("Open(%q): %v", bad, err)
		}
	}
}
