package runner

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
)

// An output is our stdout or stderr, which all commands share.
type output struct {
	// direct is given to the commands as it is, where nothing could mix.
	direct *os.File
	byLine bool
	atOnce bool // not even the end of a line is waited for, and none is added
	spool  *spool

	mu      sync.Mutex
	w       io.Writer
	written int64
	midLine bool  // the last command to write did not end its line
	err     error // after which nothing more is written
}

// newOutputs returns stdout and stderr, or only one for both. A command then gets
// one pipe for the two, which keeps their order.
func newOutputs(config *Config, spool *spool) (outputs []*output) {
	alone := config.Jobs == 1 && !config.KeepOrder
	for i, w := range []io.Writer{config.Stdout, config.Stderr} {
		file, isFile := w.(*os.File)
		// A command may succeed although its write failed. So before Done
		// records a line, we must have written its stdout ourselves.
		mustWrite := i == 0 && config.Done != "" && !term.IsTerminal(int(file.Fd()))
		if isFile && (alone && !mustWrite || isDevNull(file)) {
			outputs = append(outputs, &output{direct: file})
		} else if w != nil {
			outputs = append(outputs, &output{w: w, spool: spool, byLine: alone || config.LineBuffer, atOnce: alone && isFile})
		}
	}
	return outputs
}

func isDevNull(file *os.File) bool {
	info, _ := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return os.SameFile(info, null)
}

// Write is for a caller that holds mu.
func (o *output) Write(data []byte) (int, error) {
	n, err := o.w.Write(data)
	o.written += int64(n)
	return n, err
}

func (o *output) position() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written
}

// endLine ends the text that a command left without a newline.
func (o *output) endLine() {
	if o.midLine && o.err == nil {
		_, o.err = io.WriteString(o, "\n")
	}
}

// A capture is one command's stdout or stderr, on its way to an output.
type capture struct {
	from    *os.File
	to      *output
	chunks  []chunk
	binary  bool // it has had a NUL byte
	midLine bool // the chunks end in the middle of a line
}

// read returns when the command has closed its end.
func (c *capture) read() error {
	defer c.from.Close()
	buf := blocks.Get().(*block)
	defer blocks.Put(buf)
	for filled := 0; ; {
		n, err := c.from.Read(buf[filled:])
		if err != nil { // a pipe fails only by ending
			return c.hold(buf[:filled])
		}
		filled += n
		end := 0
		if c.to.atOnce {
			end = filled
		} else if c.to.byLine {
			end = bytes.LastIndexByte(buf[:filled], '\n') + 1
		}
		switch {
		case end > 0:
			err = c.write(buf[:end])
			filled = copy(buf[:], buf[end:filled])
		case filled == len(buf):
			err = c.hold(buf[:])
			filled = 0
		}
		if err != nil {
			return err
		}
	}
}

func (c *capture) hold(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	c.binary = c.binary || bytes.IndexByte(data, 0) >= 0
	c.midLine = data[len(data)-1] != '\n'
	held, err := c.to.spool.put(data)
	if err == nil {
		c.chunks = append(c.chunks, held)
	}
	return err
}

// write writes what is held and then lines, with nothing between them.
func (c *capture) write(lines []byte) error {
	if len(c.chunks) == 0 && len(lines) == 0 {
		return nil
	}
	defer c.discard()
	out := c.to
	out.mu.Lock()
	defer out.mu.Unlock()
	out.endLine()
	for _, held := range c.chunks {
		if out.err == nil {
			out.err = out.spool.copyTo(out, held)
		}
	}
	if len(lines) > 0 && out.err == nil {
		_, out.err = out.Write(lines)
	}
	out.midLine = len(lines) == 0 && c.midLine && !c.binary
	return out.err
}

func (c *capture) discard() {
	c.to.spool.release(c.chunks)
	c.chunks = nil
}

// A block holds as much as a pipe does.
type block [64 << 10]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

// spoolMemory is how much waiting output is kept in memory.
const spoolMemory = 8 << 20

// A spool holds the output that waits, of all commands: in memory, and past
// spoolMemory in one temporary file. Blocks of the file are used again, so it is
// no larger than the most that has waited at once.
type spool struct {
	mu     sync.Mutex
	memory int
	file   *os.File
	size   int64
	free   []int64 // offsets of blocks
}

// A chunk is up to a block of output.
type chunk struct {
	data   []byte // nil if it is in the file
	offset int64
	size   int
}

// spoolError says that output could not wait in the temporary folder.
func spoolError(err error) error {
	return cli.Failed(fmt.Errorf("cannot hold a command's output: %w", err)).Hint("set TMPDIR to a folder with more room, or add --line-buffer")
}

func (s *spool) put(data []byte) (c chunk, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.size = len(data)
	if s.memory+len(data) <= spoolMemory {
		s.memory += len(data)
		c.data = bytes.Clone(data)
		return c, nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "throttle-run-"); err != nil {
			return c, spoolError(err)
		}
		os.Remove(s.file.Name()) // where an open file can go, a kill then leaves nothing behind
	}
	if len(s.free) == 0 {
		s.free = append(s.free, s.size)
		s.size += int64(len(block{}))
	}
	last := len(s.free) - 1
	c.offset = s.free[last]
	if _, err := s.file.WriteAt(data, c.offset); err != nil {
		return c, spoolError(err)
	}
	s.free = s.free[:last]
	return c, nil
}

func (s *spool) copyTo(w io.Writer, c chunk) error {
	if c.data == nil {
		buf := blocks.Get().(*block)
		defer blocks.Put(buf)
		c.data = buf[:c.size]
		if _, err := s.file.ReadAt(c.data, c.offset); err != nil {
			return spoolError(err)
		}
	}
	_, err := w.Write(c.data)
	return err
}

func (s *spool) release(chunks []chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range chunks {
		if c.data == nil {
			s.free = append(s.free, c.offset)
		}
		s.memory -= len(c.data)
	}
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
