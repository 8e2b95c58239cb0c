package capture

import (
	"errors"
	"io"
)

// An input reads a file in large buffers and lends out parts of them, so that
// frames are never copied on the way in.
type input struct {
	source io.Reader
	buffer []byte // as far as it has been filled
	used   int
	offset int64 // of buffer[used] in the file

	// exchange, if set, takes a used-up buffer that may still be on loan, and
	// returns another or nil.
	exchange func(spent []byte) []byte
}

// peek returns the next n bytes. Its error is io.EOF only if there are none at all.
func (in *input) peek(n int) ([]byte, error) {
	if len(in.buffer)-in.used < n {
		if err := in.fill(n); err != nil {
			return nil, err
		}
	}
	return in.buffer[in.used : in.used+n : in.used+n], nil
}

func (in *input) skip(n int) {
	in.used += n
	in.offset += int64(n)
}

func (in *input) fill(n int) error {
	if cap(in.buffer)-in.used < n {
		in.moveOn(n)
	}
	filled := len(in.buffer)
	more, err := io.ReadAtLeast(in.source, in.buffer[filled:cap(in.buffer)], in.used+n-filled)
	in.buffer = in.buffer[:filled+more]
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) && filled > in.used {
		return errCutShort
	}
	return err
}

// moveOn puts what is unused at the start of a buffer with room for n bytes.
func (in *input) moveOn(n int) {
	next := in.buffer
	if in.exchange != nil {
		next = in.exchange(in.buffer)
	}
	if cap(next) < n {
		next = make([]byte, 0, max(n, bufferSize))
	}
	in.buffer, in.used = append(next[:0], in.buffer[in.used:]...), 0
}
