package stream

import (
	"io"
	"os"
)

// An origin is where one source begins.
type origin struct {
	offset   int64    // in the input
	file     *os.File // nil unless the source can be read again
	position int64    // in file
}

func (in *Input) noteOrigin() {
	o := origin{offset: in.End}
	if in.file.isRegular() {
		if position, err := in.file.file.Seek(0, io.SeekCurrent); err == nil {
			o.file, o.position = in.file.file, position
		}
	}
	in.origins = append(in.origins, o)
}

// IsFile reports whether the current source is a regular file.
func (in *Input) IsFile() bool { return in.file.isRegular() }

// Rewind puts back what was read from offset on, for the next reader of the
// sources. It returns which source holds offset, and where. If any of that
// came from something other than a regular file, it puts nothing back.
func (in *Input) Rewind(offset int64) (source int, position int64, ok bool) {
	if len(in.origins) == 0 {
		return 0, 0, false
	}
	for source+1 < len(in.origins) && in.origins[source+1].offset <= offset {
		source++
	}
	rest := in.origins[source:]
	for _, o := range rest {
		if o.file == nil {
			return source, 0, false
		}
	}
	// Backwards, because one file may have been given twice.
	for i := len(rest) - 1; i >= 0; i-- {
		position = rest[i].position + max(0, offset-rest[i].offset)
		if offset < in.End {
			_, _ = rest[i].file.Seek(position, io.SeekStart) // a closed file has no next reader
		}
	}
	return source, position, true
}
