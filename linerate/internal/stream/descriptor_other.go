//go:build !unix

package stream

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// Without poll(2) there are no descriptors, and files are plain readers and writers.
type descriptor struct {
	file *os.File
	fd   int
}

func openDescriptor(*os.File) *descriptor { return nil }
func (*descriptor) close()                {}
func (*descriptor) tellsUnread() bool     { return false }
func (*descriptor) readerLeaves() bool    { return false }
func (*descriptor) unread() int           { return 0 }
func (*descriptor) isPipe() bool          { return false }
func (*descriptor) isRegular() bool       { return false }

func newFileSource(context.Context, *descriptor) (source, error) { return nil, errors.ErrUnsupported }

type outputFile struct {
	io.WriteCloser
	*descriptor
}

func newOutputFile(context.Context, *descriptor, func(error)) (*outputFile, error) {
	return nil, errors.ErrUnsupported
}

func (*outputFile) setFinishing(bool)             {}
func (*outputFile) calm() time.Duration           { return 0 }
func (*outputFile) progress() (read, taken int64) { return 0, 0 }
