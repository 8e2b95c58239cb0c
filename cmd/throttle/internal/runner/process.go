package runner

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// KillDelay is how long a command has to end after a signal, before it is killed.
const KillDelay = 2 * time.Second

// An exit is how a process ended.
type exit struct {
	status   int // -1 after a signal
	killedBy syscall.Signal
}

// A process is a running command.
type process struct {
	*child
	captures []*capture
	stdin    *os.File      // our end, if the command reads its line
	ended    chan struct{} // closed once it has exited and closed its output

	// These say how it ended.
	exit
	err                   error // for output that could not be held or written
	timedOut, interrupted bool
}

var devNull = sync.OnceValues(func() (*os.File, error) { return os.Open(os.DevNull) })

// start starts the command. Its standard input is never ours, which holds the lines.
func (c *Command) start(args []string, outputs []*output) (_ *process, err error) {
	p := &process{ended: make(chan struct{})}
	var theirs []*os.File // ends of pipes
	defer func() {
		for _, f := range theirs {
			f.Close()
		}
		if err != nil {
			p.closePipes()
		}
	}()

	stdin, err := devNull()
	if c.stdin {
		stdin, p.stdin, err = os.Pipe()
		theirs = append(theirs, stdin)
	}
	if err != nil {
		return nil, err
	}
	files := []*os.File{stdin}
	for _, out := range outputs {
		if out.direct != nil {
			files = append(files, out.direct)
			continue
		}
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		p.captures = append(p.captures, &capture{from: r, to: out})
		theirs = append(theirs, w)
		files = append(files, w)
	}
	if len(outputs) == 1 {
		files = append(files, files[1])
	}

	p.child, err = startChild(c.path, args, files)
	if errors.Is(err, syscall.ENOEXEC) {
		// A script with no #! line is one for sh, as execvp(3) has it.
		p.child, err = startChild("/bin/sh", append([]string{"sh", c.path}, args[1:]...), files)
	}
	if err != nil {
		return nil, &exec.Error{Name: args[0], Err: cmp.Or(errors.Unwrap(err), err)}
	}
	return p, nil
}

// feed writes the command's input. A command need not read it all, so there is no error.
func (p *process) feed(line []byte, addNewline bool) {
	_, _ = p.stdin.Write(line)
	if addNewline {
		_, _ = p.stdin.WriteString("\n")
	}
	p.stdin.Close()
}

// wait returns when the command has exited and closed its output.
func (p *process) wait() {
	var reading errgroup.Group
	for _, c := range p.captures {
		reading.Go(c.read)
	}
	p.err = reading.Wait()
	p.exit = p.child.wait()
	p.closePipes()
	close(p.ended)
}

func (p *process) closePipes() {
	p.stdin.Close()
	for _, c := range p.captures {
		c.from.Close()
	}
}

// terminate signals the command and its children, and kills those that outlast KillDelay.
func (p *process) terminate(s syscall.Signal) {
	const poll = 10 * time.Millisecond
	p.signal(s)
	for deadline := time.Now().Add(KillDelay); p.isAlive(); time.Sleep(poll) {
		if time.Now().After(deadline) {
			p.signal(syscall.SIGKILL)
			break
		}
	}
	select {
	case <-p.ended:
	case <-time.After(10 * poll):
		p.closePipes() // a child that has left the process group holds them
	}
}
