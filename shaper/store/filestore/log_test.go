package filestore

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"testing/fstest"
	"time"

	"github.com/throttle/throttle/shaper/store"
)

var errKilled = errors.New("killed")

// A memoryFile takes a budget of bytes, and then its writer is killed.
type memoryFile struct {
	data   []byte
	budget int
}

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return bytes.NewReader(f.data).ReadAt(p, offset)
}

func (f *memoryFile) WriteAt(p []byte, offset int64) (int, error) {
	n := min(len(p), f.budget)
	if offset == 0 && n < headerSize {
		n = 0 // the kernel cuts a write only between pages
	}
	f.data = append(f.data, make([]byte, max(int(offset)+n-len(f.data), 0))...)
	copy(f.data[offset:], p[:n])
	if f.budget -= n; n < len(p) {
		return n, errKilled
	}
	return n, nil
}

func (f *memoryFile) Truncate(size int64) error {
	if f.budget == 0 {
		return errKilled
	}
	f.data = f.data[:size]
	return nil
}

func (f *memoryFile) Stat() (fs.FileInfo, error) { return fstest.MapFS{"f": {Data: f.data}}.Stat("f") }

func put(l *log, f file, name string, state []byte) error {
	now := time.Now()
	if err := l.read(f, now); err != nil {
		return err
	}
	_, err := l.swap(f, []store.Request{{Name: name, Revision: l.index[idOf(name)].revision, State: state, Keep: time.Hour}}, now)
	return err
}

// get returns nil for a record that l cannot read.
func get(l *log, f file, name string) []byte {
	state, _ := l.index[idOf(name)].state(f)
	return state
}

func format1(t testing.TB) []byte {
	data, err := os.ReadFile("../../../testdata/state/format-1-take")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAWriteCutShortLeavesTheOldStateOrTheNew(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 2))
		f := &memoryFile{data: format1(t)}
		var watcher log // it has seen every step, and reads only what is new
		if err := watcher.read(f, time.Now()); err != nil {
			t.Fatal(err)
		}
		want := map[string][]byte{store.Main: get(&watcher, f, store.Main)}
		for step := range 150 {
			name := strconv.Itoa(random.IntN(4))
			state := bytes.Repeat([]byte{'a' + byte(step%26)}, 1+random.IntN(500))
			f.budget = random.IntN(1 << (8 + random.IntN(6)))
			killed := put(new(log), f, name, state) != nil

			var newcomer log
			if err := errors.Join(watcher.read(f, time.Now()), newcomer.read(f, time.Now())); err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
			if !killed || bytes.Equal(get(&newcomer, f, name), state) {
				want[name] = state
			}
			for name, state := range want {
				if !bytes.Equal(get(&newcomer, f, name), state) || !bytes.Equal(get(&watcher, f, name), state) {
					t.Fatalf("seed %d, step %d: %q is not %q in\n%s", seed, step, name, state, f.data)
				}
			}
		}
	}
}

func TestTheFileStaysInProportionToItsRecords(t *testing.T) {
	f, l := &memoryFile{budget: math.MaxInt}, new(log)
	state := bytes.Repeat([]byte("s"), 150)
	for i := range 5000 {
		if err := put(l, f, strconv.Itoa(i%100), state); err != nil || len(f.data) > 2*100*210+allowance {
			t.Fatalf("%d bytes, %v", len(f.data), err)
		}
	}
}

func TestRecordsAreFoundAcrossChunksAndCompactions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	f := &memoryFile{budget: math.MaxInt}
	var logs [2]log
	want := map[string][]byte{}
	for step := range 400 {
		name := strconv.Itoa(random.IntN(20))
		want[name] = bytes.Repeat([]byte{'a' + byte(step%26), '\n'}, 1+random.IntN(1<<random.IntN(17)))
		l := &logs[random.IntN(2)]
		if err := put(l, f, name, want[name]); err != nil {
			t.Fatal(err)
		}
		for name, state := range want {
			if !bytes.Equal(get(l, f, name), state) {
				t.Fatalf("step %d: %q is wrong", step, name)
			}
		}
	}
}

func FuzzLog(f *testing.F) {
	file := &memoryFile{data: format1(f), budget: math.MaxInt}
	f.Add(bytes.Clone(file.data))
	_ = put(new(log), file, "a key", []byte("{}"))
	f.Add(file.data)
	f.Fuzz(func(t *testing.T, data []byte) {
		file := &memoryFile{data: bytes.Clone(data), budget: math.MaxInt}
		if err := put(new(log), file, "key", []byte("next")); err != nil {
			if !errors.Is(err, store.ErrUnusable) || !bytes.Equal(file.data, data) {
				t.Errorf("%v, and the file is now %q", err, file.data)
			}
			return
		}
		var l log
		if err := l.read(file, time.Now()); err != nil || string(get(&l, file, "key")) != "next" {
			t.Errorf("after a write: %q, %v", get(&l, file, "key"), err)
		}
	})
}
