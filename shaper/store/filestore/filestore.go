// Package filestore keeps a shared limit in a plain file, for the processes of
// one host. It needs no daemon, and a process may be killed at any moment: the
// kernel releases its lock, and a write never touches the current state.
package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/throttle/throttle/shaper/store"
)

// lockRetry is how soon a taken lock is tried again. It is held for one read
// and one write.
const lockRetry = 100 * time.Microsecond

// A Store is a [store.Store] in a file. It holds no descriptor between calls,
// so it follows the name if the file is removed or replaced.
type Store struct{ path string }

// New returns the store at path. The first swap creates the file, with mode
// 0600; an empty file that is already there keeps its owner and mode.
func New(path string) *Store { return &Store{path} }

// Load returns the newest whole record and the host's wall clock.
func (s *Store) Load(ctx context.Context) (store.Snapshot, error) {
	found, err := s.read()
	if errors.Is(err, errDamaged) {
		// Without the lock, a read can overlap the writes of both records.
		err = s.locked(ctx, func() error {
			found, err = s.read()
			return err
		})
	}
	return store.Snapshot{State: found.state, Revision: found.revision, Now: time.Now().Round(0)}, s.named(err)
}

// Swap writes state beside the current record, if that is still at revision.
// A file keeps its state for ever.
func (s *Store) Swap(ctx context.Context, revision uint64, state []byte, _ time.Duration) (swapped bool, err error) {
	err = s.locked(ctx, func() error {
		found, err := s.read()
		if err != nil || found.revision != revision {
			return err
		}
		file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(found.successor(state))
		err = errors.Join(err, file.Close())
		swapped = err == nil
		return err
	})
	return swapped, s.named(err)
}

// Close does nothing, as nothing is held between calls.
func (s *Store) Close() error { return nil }

// String returns the file's path.
func (s *Store) String() string { return s.path }

func (s *Store) read() (content, error) {
	// Opening a FIFO would block, so look first.
	info, err := os.Stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return content{}, nil
	case err != nil:
		return content{}, store.Unusable(err)
	case !info.Mode().IsRegular() || info.Size() > maxFile:
		return content{}, errForeign
	}
	file, err := os.Open(s.path)
	if err != nil {
		return content{}, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFile))
	if err := errors.Join(err, file.Close()); err != nil {
		return content{}, err
	}
	return parse(data)
}

func (s *Store) locked(ctx context.Context, do func() error) error {
	path := s.path
	if runtime.GOOS == "windows" {
		path += ".lock" // a lock there would also keep out our own reads and writes
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDWR|os.O_CREATE))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("locked by another process (is it stopped?): %w", err)
		}
		return store.Unusable(err)
	}
	return errors.Join(do(), lock.Unlock())
}

// named puts the file's name in front of err, once.
func (s *Store) named(err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		lasting := errors.Is(err, store.ErrUnusable) || errors.Is(err, fs.ErrPermission)
		if err = failed.Err; lasting {
			err = store.Unusable(err)
		}
	}
	return fmt.Errorf("%s: %w", s.path, err)
}
