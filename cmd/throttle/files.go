package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/cmd/throttle/internal/signals"
)

// A namedFile is a file that a command reads or writes. Its info is nil if it does not exist yet.
type namedFile struct {
	name string
	info fs.FileInfo
}

func fileAt(path string) namedFile {
	info, _ := os.Stat(path)
	return namedFile{path, info}
}

func (f namedFile) canStall() bool { return f.info != nil && !f.info.Mode().IsRegular() }

func standard(name string, f *os.File) namedFile {
	info, _ := f.Stat()
	return namedFile{name, info}
}

// inputAt is fileAt, where "-" is stdin.
func inputAt(path string) namedFile {
	if path == "-" {
		return standard("standard input", os.Stdin)
	}
	return fileAt(path)
}

// checkInputs finds the files named, where "-" is stdin, before anything is written.
func checkInputs(paths []string) ([]namedFile, error) {
	inputs := make([]namedFile, len(paths))
	for i, path := range paths {
		if path == "-" {
			inputs[i] = inputAt(path)
			continue
		}
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, cli.Failed(fmt.Errorf("%s: no such file", path)).Hint("%s", missingFileHint(path))
		case err != nil:
			return nil, err
		case info.IsDir():
			return nil, cli.Failed(fmt.Errorf("%s is a directory", path)).Hint("name the files in it")
		}
		inputs[i] = namedFile{path, info}
	}
	return inputs, nil
}

func missingFileHint(path string) string {
	if c := program.Find(path); c != nil {
		return fmt.Sprintf("a command comes before its flags: %s %s", c.Title(), c.Usage)
	}
	return "check the name; with no FILE, or -, throttle reads standard input"
}

// refuseOverlap refuses an output that is also an input, or another output.
func refuseOverlap(inputs []namedFile, outputs ...namedFile) error {
	for i, out := range outputs {
		for _, in := range inputs {
			if sameData(in, out) {
				return cli.Usagef("%s is both an input and an output (%s)", in.name, out.name).Hint("write to another file")
			}
		}
		for _, other := range outputs[:i] {
			if sameData(other, out) || out.info == nil && out.name != "" && out.name == other.name {
				return cli.Usagef("%s and %s are the same file", other.name, out.name).Hint("give each output a file of its own")
			}
		}
	}
	return nil
}

// refuseSharedPipe refuses two captures on one pipe. Lines can share one, but records cannot.
func refuseSharedPipe(outputs []namedFile) error {
	for i, b := range outputs {
		for _, a := range outputs[:i] {
			if os.SameFile(a.info, b.info) && a.info.Mode()&fs.ModeNamedPipe != 0 {
				return cli.Usagef("%s and %s are the same pipe", a.name, b.name).Hint("give each capture a file or a pipe of its own")
			}
		}
	}
	return nil
}

// sameData lets a terminal, a socket or /dev/null be used twice.
func sameData(a, b namedFile) bool {
	return os.SameFile(a.info, b.info) && a.info.Mode().IsRegular()
}

// appendTo opens a file for what is dropped. It may be the only copy of an
// earlier run's, so it is never emptied, and may be private, so others cannot read it.
func appendTo(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// opened yields each path as an open file, closing the one before.
func opened(ctx context.Context, paths []string) iter.Seq2[io.Reader, error] {
	return func(yield func(io.Reader, error) bool) {
		for _, path := range paths {
			if path == "-" {
				if !yield(os.Stdin, nil) {
					return
				}
				continue
			}
			f, err := openUnlessStopped(ctx, path)
			more := yield(f, err)
			_ = f.Close() // it was only read
			if !more {
				return
			}
		}
	}
}

// openUnlessStopped gives up when ctx ends, since opening a FIFO waits for its writer.
func openUnlessStopped(ctx context.Context, path string) (*os.File, error) {
	if !fileAt(path).canStall() {
		return os.Open(path)
	}
	var file *os.File
	done := make(chan error, 1)
	go func() {
		var err error
		file, err = os.Open(path)
		done <- err
	}()
	select {
	case err := <-done:
		return file, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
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

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func terminalWidth(f *os.File) int {
	if width, _, _ := term.GetSize(int(f.Fd())); width > 0 {
		return width
	}
	return 80 // a pipe or a serial line has no size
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

// withInput calls use with the file at path, where "-" is stdin.
func withInput(path string, use func(io.Reader) error) (err error) {
	for in, openErr := range opened(signals.First(), []string{path}) {
		if err = openErr; err == nil {
			err = use(in)
		}
	}
	return err
}
