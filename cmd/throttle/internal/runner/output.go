package runner

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
)

// outputs are where the commands' stdout and stderr go. If both go to one
// place, stderr is nil and a command gets one pipe for both, which keeps their order.
type outputs struct{ stdout, stderr *output }

// An output is shared by all commands, and takes whole lines from each.
type output struct {
	// direct is given to the commands as it is, where nothing could mix.
	direct *os.File

	mu      sync.Mutex
	w       io.Writer
	midLine bool // the last command to write did not end its line
}

func newOutputs(stdout, stderr io.Writer, jobs int) outputs {
	return outputs{newOutput(stdout, jobs), newOutput(stderr, jobs)}
}

func newOutput(w io.Writer, jobs int) *output {
	if w == nil {
		return nil
	}
	if file, ok := w.(*os.File); ok && (jobs == 1 || isDevNull(file)) {
		return &output{direct: file}
	}
	return &output{w: w}
}

func isDevNull(file *os.File) bool {
	info, _ := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return os.SameFile(info, null)
}

// open returns the files for one command, and the copies that they need.
func (o *outputs) open() (stdout, stderr *os.File, copies []outputCopy, err error) {
	if stdout, err = o.stdout.open(&copies); err != nil || o.stderr == nil {
		return stdout, stdout, copies, err
	}
	if stderr, err = o.stderr.open(&copies); err != nil {
		for _, c := range copies {
			c.afterStart(false)
		}
	}
	return stdout, stderr, copies, err
}

func (o *output) open(copies *[]outputCopy) (*os.File, error) {
	if o.direct != nil {
		return o.direct, nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		*copies = append(*copies, outputCopy{from: r, commandsEnd: w, to: o})
	}
	return w, err
}

// write writes what was spilled and then data, with
// nothing between them. A line that another command left open is ended first.
func (o *output) write(spilled *spill, data []byte) error {
	if spilled.file == nil && len(data) == 0 {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.midLine {
		if _, err := io.WriteString(o.w, "\n"); err != nil {
			return err
		}
	}
	o.midLine = !bytes.HasSuffix(data, []byte("\n"))
	if err := spilled.moveTo(o.w); err != nil {
		return err
	}
	_, err := o.w.Write(data)
	return err
}

// An outputCopy moves lines from one command's pipe to an output.
type outputCopy struct {
	from, commandsEnd *os.File
	to                *output
}

// afterStart closes our copy of the command's end, and ours too if it did not start.
func (c outputCopy) afterStart(started bool) {
	c.commandsEnd.Close()
	if !started {
		c.from.Close()
	}
}

// copyBuffer holds as much as a pipe does.
type copyBuffer [64 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

func (c outputCopy) run() error {
	defer c.from.Close()
	buf := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buf)
	var spilled spill
	defer spilled.remove()

	held := 0 // bytes of a line that has not ended yet
	for {
		n, err := c.from.Read(buf[held:])
		if err != nil {
			return c.to.write(&spilled, buf[:held]) // a pipe fails only by ending
		}
		end := bytes.LastIndexByte(buf[held:held+n], '\n')
		switch {
		case end >= 0:
			end += held + 1
			err = c.to.write(&spilled, buf[:end])
			held = copy(buf[:], buf[end:held+n])
		case held+n == len(buf):
			err = spilled.add(buf[:])
			held = 0
		default:
			held += n
		}
		if err != nil {
			return err
		}
	}
}

// A spill keeps the start of a long line in a temporary file. Holding it in
// memory would have no bound, and holding the output would stall other commands.
type spill struct{ file *os.File }

func (s *spill) add(data []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "throttle-run-"); err != nil {
			return fmt.Errorf("cannot hold a long line of output: %w", err)
		}
		os.Remove(s.file.Name()) // where an open file can go, a kill then leaves nothing behind
	}
	_, err = s.file.Write(data)
	return err
}

func (s *spill) moveTo(w io.Writer) error {
	if s.file == nil {
		return nil
	}
	defer s.remove()
	_, err := io.Copy(w, io.NewSectionReader(s.file, 0, math.MaxInt64))
	return err
}

func (s *spill) remove() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
		s.file = nil
	}
}
