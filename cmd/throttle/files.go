package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"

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

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func terminalWidth(f *os.File) int {
	if width, _, _ := term.GetSize(int(f.Fd())); width > 0 {
		return width
	}
	return 80 // a pipe or a serial line has no size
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
