//go:build !unix

package linerate

import (
	"context"
	"errors"
	"io"
	"os"
)

// Without poll(2) no descriptor is valid, and files are plain readers and writers.
type descriptor struct {
	io.Writer
	file *os.File
}

func (descriptor) close()                {}
func openDescriptor[S any](S) descriptor { return descriptor{} }
func (descriptor) isRegular() bool       { return false }
func (descriptor) valid() bool           { return false }

func newFileSource(context.Context, descriptor) (source, error) { return nil, errors.ErrUnsupported }

func (*output) watch(context.Context) (stop func(), err error) { return func() {}, nil }
