// Package filestore keeps shared limits in a plain file, for the processes of
// one host. It needs no daemon, and a process may be killed at any moment: the
// kernel releases its lock, and a write never harms the only copy of a record.
package filestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/throttle/throttle/shaper/store"
)

// lockRetry is how soon a taken lock is tried again. It is held for one read
// and one write.
const lockRetry = 100 * time.Microsecond

// A Store is a [store.Store] in a file. It holds no descriptor between calls,
// so it follows the name if the file is removed or replaced.
type Store struct {
	path string

	mu  sync.Mutex
	log log
}

// New returns the store at path. The first write creates the file, with mode
// 0600; an empty file that is already there keeps its owner and mode.
func New(path string) *Store { return &Store{path: path} }

// Swap carries out the requests under the file's lock. The time is the host's
// wall clock. The record [store.Main] is kept for ever.
func (s *Store) Swap(ctx context.Context, requests []store.Request) ([]store.Reply, time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	replies, now, err := s.swap(ctx, requests)
	if err != nil {
		s.log = log{} // it may be ahead of the file
		return nil, now, s.named(err)
	}
	return replies, now, nil
}

func (s *Store) swap(ctx context.Context, requests []store.Request) (replies []store.Reply, now time.Time, err error) {
	writes := slices.ContainsFunc(requests, func(r store.Request) bool { return r.State != nil })
	file, err := s.open(writes)
	if !writes && errors.Is(err, fs.ErrNotExist) {
		return make([]store.Reply, len(requests)), time.Now().Round(0), nil
	}
	if err != nil {
		return nil, now, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	lock, err := s.lock(ctx, writes)
	if err != nil {
		return nil, now, err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	if err := s.log.read(file, time.Now()); err != nil {
		return nil, now, err
	}
	now = time.Now().Round(0)
	replies, err = s.log.swap(file, requests, now)
	return replies, now, err
}

func (s *Store) open(writes bool) (*os.File, error) {
	flag := os.O_RDONLY
	if writes {
		flag = os.O_RDWR
	}
	// Opening a FIFO would block, so look first.
	switch info, err := os.Stat(s.path); {
	case errors.Is(err, fs.ErrNotExist) && writes:
		// With O_CREAT, Linux's fs.protected_regular refuses another user's file
		// in /tmp. So that flag is for a file that is not there.
		file, err := os.OpenFile(s.path, flag|os.O_CREATE, 0o600)
		if err != nil {
			return nil, store.Unusable(err)
		}
		return file, nil
	case err != nil:
		return nil, store.Unusable(err)
	case !info.Mode().IsRegular():
		return nil, errForeign
	}
	return os.OpenFile(s.path, flag, 0)
}

func (s *Store) lock(ctx context.Context, exclusive bool) (*flock.Flock, error) {
	path, flag := s.path, os.O_RDONLY
	if exclusive {
		flag = os.O_RDWR // NFS needs it for an exclusive lock
	}
	if runtime.GOOS == "windows" {
		// A lock on the file itself would also keep out our own reads and writes.
		path, flag = path+".lock", flag|os.O_CREATE
	}
	lock := flock.New(path, flock.SetFlag(flag))
	try := lock.TryRLockContext
	if exclusive {
		try = lock.TryLockContext
	}
	_, err := try(ctx, lockRetry)
	switch {
	case err == nil || errors.Is(err, fs.ErrNotExist): // just removed; the next call makes it anew
		return lock, err
	case ctx.Err() != nil:
		return nil, fmt.Errorf("locked by another process (is it stopped?): %w", err)
	}
	return nil, store.Unusable(err)
}

// Durable reports true.
func (s *Store) Durable() bool { return true }

// Close does nothing, as nothing is held between calls.
func (s *Store) Close() error { return nil }

// String returns the file's path.
func (s *Store) String() string { return s.path }

// named puts the file's name in front of err, once.
func (s *Store) named(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		lasting := errors.Is(err, store.ErrUnusable) || errors.Is(err, fs.ErrPermission)
		if err = failed.Err; lasting {
			err = store.Unusable(err)
		}
	}
	return fmt.Errorf("%s: %w", s.path, err)
}
