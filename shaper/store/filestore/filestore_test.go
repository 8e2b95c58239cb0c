package filestore

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/storetest"
)

var (
	read  = []store.Request{{}}
	write = []store.Request{{State: []byte("ours")}}
)

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "state") }

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		path := newPath(t)
		return func() store.Store { return New(path) }
	})
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		"shopping list\n":                     "not a throttle state file",
		"throttle-state of the art\n":         "not a throttle state file",
		"\x00\x00\x00":                        "not a throttle state file",
		"throttle-state 3\nanything\n":        "format 3 is newer",
		"throttle-state 1\n00000000 1 2 {}\n": "damaged",
	} {
		path := newPath(t)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, _, loadErr := New(path).Swap(t.Context(), read)
		_, _, swapErr := New(path).Swap(t.Context(), write)
		for _, err := range []error{loadErr, swapErr} {
			if !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want the path and %q", text, err, want)
			}
		}
		if after, _ := os.ReadFile(path); string(after) != text {
			t.Errorf("%q became %q", text, after)
		}
	}
}

func TestPathsThatCannotHoldAState(t *testing.T) {
	if _, _, err := New(t.TempDir()).Swap(t.Context(), read); !errors.Is(err, errForeign) {
		t.Errorf("a directory: %v", err)
	}
	nowhere := filepath.Join(t.TempDir(), "missing", "state")
	if _, _, err := New(nowhere).Swap(t.Context(), write); !errors.Is(err, store.ErrUnusable) || strings.Count(err.Error(), nowhere) != 1 {
		t.Errorf("a missing directory: %v", err)
	}
}

func TestKeysAtRestLeaveTheFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(newPath(t))
		var requests []store.Request
		for i := range 5000 {
			requests = append(requests, store.Request{Name: strconv.Itoa(i), State: []byte("state"), Keep: time.Minute})
		}
		if _, _, err := s.Swap(t.Context(), requests); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Minute)
		storetest.Put(t, New(s.path), "new", []byte("state"))
		if info, err := os.Stat(s.path); err != nil || info.Size() > 200 {
			t.Errorf("Stat = %v, %v", info, err)
		}
		if got := storetest.Get(t, s, "new").State; string(got) != "state" {
			t.Errorf("after another's compaction, read %q", got)
		}
	})
}

func TestAKilledWriterWedgesNobody(t *testing.T) {
	const variable = "FILESTORE_TEST_WRITER"
	page := bytes.Repeat([]byte("s"), 20_000)
	if path := os.Getenv(variable); path != "" {
		for start := time.Now(); time.Since(start) < time.Minute; {
			storetest.Put(t, New(path), store.Main, page)
			time.Sleep(100 * time.Microsecond) // or the reader might never get the lock
		}
		return
	}
	s := New(newPath(t))
	for range 5 {
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), variable+"="+s.path)
		if err := writer.Start(); err != nil {
			t.Fatal(err)
		}
		for range 5 {
			for seen := storetest.Get(t, s, store.Main).Revision; storetest.Get(t, s, store.Main).Revision == seen; {
				time.Sleep(time.Millisecond)
			}
		}
		_ = writer.Process.Kill()
		_ = writer.Wait()
		if got := storetest.Get(t, s, store.Main).State; !bytes.Equal(got, page) {
			t.Fatalf("loaded %d bytes, want %d", len(got), len(page))
		}
		storetest.Put(t, s, store.Main, []byte("still working"))
	}
}

func TestAHeldLockDoesNotOutlastTheContext(t *testing.T) {
	s := New(newPath(t))
	storetest.Put(t, s, store.Main, []byte("x"))
	lock, err := s.lock(t.Context(), true)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, _, err = s.Swap(ctx, write)
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, store.ErrUnusable) {
		t.Errorf("got %v, want a passing error", err)
	}
}

func TestANewFileIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes")
	}
	s := New(newPath(t))
	storetest.Put(t, s, store.Main, []byte("x"))
	if info, err := os.Stat(s.path); err != nil || info.Mode() != 0o600 {
		t.Errorf("Stat = %v, %v", info, err)
	}
}
