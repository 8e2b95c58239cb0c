package filestore

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/throttle/throttle/shaper/store"
	"github.com/throttle/throttle/shaper/store/storetest"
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
		"throttle-state 2\nanything\n":        "format 2 is newer",
		"throttle-state 1\n00000000 1 2 {}\n": "damaged",
	} {
		path := newPath(t)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, loadErr := New(path).Load(t.Context())
		_, swapErr := New(path).Swap(t.Context(), 0, []byte("ours"), 0)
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
	if _, err := New(t.TempDir()).Load(t.Context()); !errors.Is(err, errForeign) {
		t.Errorf("a directory: %v", err)
	}
	nowhere := filepath.Join(t.TempDir(), "missing", "state")
	if _, err := New(nowhere).Swap(t.Context(), 0, nil, 0); !errors.Is(err, store.ErrUnusable) || strings.Count(err.Error(), nowhere) != 1 {
		t.Errorf("a missing directory: %v", err)
	}
}

func TestAWriteCutShortLeavesTheOldStateOrTheNew(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var file []byte
	for step := range 50 {
		before, err := parse(file)
		if err != nil {
			t.Fatal(err)
		}
		state := bytes.Repeat([]byte{'a' + byte(step%26)}, 1+random.IntN(80))
		data, offset := before.successor(state)
		first := 0
		if step == 0 {
			first = len("throttle-state 1\n00000000 0 0 ") // the kernel cuts a write only between pages
		}
		var after []byte
		for cut := first; cut <= len(data); cut++ {
			after = append(bytes.Clone(file[:offset]), data[:cut]...)
			after = append(after, file[min(len(after), len(file)):]...)
			got, err := parse(after)
			isNew, isOld := bytes.Equal(got.state, state), bytes.Equal(got.state, before.state)
			if err != nil || !isNew && (!isOld || cut == len(data)) {
				t.Fatalf("step %d cut at %d of %d: %q, %v", step, cut, len(data), got.state, err)
			}
		}
		if file = after; len(file) > 400 {
			t.Fatalf("the file grew to %d bytes", len(file))
		}
	}
}

func TestAKilledWriterWedgesNobody(t *testing.T) {
	const variable = "FILESTORE_TEST_WRITER"
	page := bytes.Repeat([]byte("s"), 20_000)
	if path := os.Getenv(variable); path != "" {
		for start := time.Now(); time.Since(start) < time.Minute; {
			storetest.Put(t, New(path), page)
		}
		return
	}
	s := New(newPath(t))
	for range 5 {
		revision := storetest.Load(t, s).Revision
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), variable+"="+s.path)
		if err := writer.Start(); err != nil {
			t.Fatal(err)
		}
		for storetest.Load(t, s).Revision < revision+5 {
			time.Sleep(time.Millisecond)
		}
		_ = writer.Process.Kill()
		_ = writer.Wait()
		if got := storetest.Load(t, s).State; !bytes.Equal(got, page) {
			t.Fatalf("loaded %d bytes, want %d", len(got), len(page))
		}
		storetest.Put(t, s, []byte("still working"))
	}
}

func TestAHeldLockDoesNotOutlastTheContext(t *testing.T) {
	s := New(newPath(t))
	err := s.locked(t.Context(), func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, err := s.Swap(ctx, 0, nil, 0)
		return err
	})
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, store.ErrUnusable) {
		t.Errorf("got %v, want a passing error", err)
	}
}

func TestANewFileIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no file modes")
	}
	s := New(newPath(t))
	storetest.Put(t, s, []byte("x"))
	if info, err := os.Stat(s.path); err != nil || info.Mode() != 0o600 {
		t.Errorf("Stat = %v, %v", info, err)
	}
}

func FuzzParse(f *testing.F) {
	first, _ := content{}.successor([]byte("{}"))
	f.Add(first)
	f.Fuzz(func(t *testing.T, file []byte) {
		before, err := parse(file)
		if err != nil || before.revision+1 == 0 {
			return
		}
		data, offset := before.successor([]byte("next"))
		after := append(bytes.Clone(file[:offset]), data...)
		after = append(after, file[min(len(after), len(file)):]...)
		if got, err := parse(after); err != nil || string(got.state) != "next" {
			t.Errorf("after a write: %q, %v", got.state, err)
		}
	})
}
