package runner

import (
	"bytes"
	"io"
	"os"
	"sync"
)

// A Grouping says how the outputs of several commands share one stream.
type Grouping int

const (
	// Whole writes each command's output in one piece, when it ends.
	Whole Grouping = iota
	// InOrder is Whole, in the order of the input.
	InOrder
	// ByLine writes each line as it comes.
	ByLine
)

// An output is our stdout or stderr, which all commands share.
type output struct {
	// direct is given to the commands as it is, where nothing could mix.
	direct *os.File
	byLine bool
	spool  *spool

	mu      sync.Mutex
	w       io.Writer
	midLine bool  // the last command to write did not end its line
	err     error // after which nothing more is written
}

// newOutputs returns stdout and stderr, or only one for both. A command then gets
// one pipe for the two, which keeps their order.
func newOutputs(config *Config, spool *spool) (outputs []*output) {
	alone := config.Jobs == 1 && config.Grouping != InOrder
	for _, w := range []io.Writer{config.Stdout, config.Stderr} {
		if file, ok := w.(*os.File); ok && (alone || isDevNull(file)) {
			outputs = append(outputs, &output{direct: file})
		} else if w != nil {
			outputs = append(outputs, &output{w: w, spool: spool, byLine: alone || config.Grouping == ByLine})
		}
	}
	return outputs
}

func isDevNull(file *os.File) bool {
	info, _ := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return os.SameFile(info, null)
}

// endLine ends the text that a command left without a newline.
func (o *output) endLine() {
	if o.midLine && o.err == nil {
		_, o.err = io.WriteString(o.w, "\n")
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
		if c.to.byLine {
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
			out.err = out.spool.copyTo(out.w, held)
		}
	}
	if len(lines) > 0 && out.err == nil {
		_, out.err = out.w.Write(lines)
	}
	out.midLine = len(lines) == 0 && c.midLine && !c.binary
	return out.err
}

func (c *capture) discard() {
	c.to.spool.release(c.chunks)
	c.chunks = nil
}
