package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"sync"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
)

// appendTo opens a file for what is dropped. It may be the only copy of an
// earlier run's, so it is never emptied, and may be private, so others cannot read it.
func appendTo(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// endLastLine appends the ending that a file's last line lacks, so that the next
// does not run on from it. A file that cannot be read is left as it is.
func endLastLine(file *os.File, ending []byte) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || len(ending) == 0 {
		return err
	}
	last := bytes.Clone(ending)
	if again, err := os.Open(file.Name()); err == nil {
		_, _ = again.ReadAt(last, info.Size()-int64(len(ending))) // on an error, last stays the ending
		_ = again.Close()
	}
	if !bytes.Equal(last, ending) {
		_, err = file.Write(ending)
	}
	return err
}

// droppedFile is the file of --dropped. Unlike stdout, it must not close silently.
type droppedFile struct {
	path   string
	ending []byte // of a line; empty for raw bytes

	mu       sync.Mutex
	file     *os.File // nil before open, and after close
	appended bool     // to file
	err      error    // from closing a file that was replaced
}

func (d *droppedFile) open() error {
	file, err := appendTo(d.path)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.file = file
	return err
}

func (d *droppedFile) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.file.Close()
	d.file = nil
	return cmp.Or(d.err, err)
}

func (d *droppedFile) Write(data []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.appended {
		d.appended = true
		if err := endLastLine(d.file, d.ending); err != nil {
			return 0, cli.Failed(err)
		}
	}
	n, err := d.file.Write(data)
	if err != nil {
		return n, cli.Failed(err)
	}
	return n, nil
}

// reopen is for ctl reload, after the file has been renamed or removed.
func (d *droppedFile) reopen() (finish func(commit bool), err error) {
	now := fileAt(d.path)
	if now.canStall() || !d.differsFrom(now) {
		return func(bool) {}, nil
	}
	next, err := appendTo(d.path)
	if err != nil {
		return nil, fmt.Errorf("--dropped: %w", err)
	}
	return func(commit bool) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if !commit || d.file == nil {
			_ = next.Close() // nothing was written to it
			return
		}
		d.err = cmp.Or(d.err, d.file.Close())
		d.file, d.appended = next, false
	}, nil
}

// differsFrom is false while no file is open.
func (d *droppedFile) differsFrom(other namedFile) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.file != nil && !sameData(standard(d.path, d.file), other)
}
