// Package report tells the user what a job does: notices, totals and metrics.
//
// Messages go to stderr, in lower case after the program's name.
package report

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/throttle/throttle/cmd/throttle/internal/signals"
)

// stderr is where messages go. The progress meter puts its own writer here.
var stderr = struct {
	sync.Mutex
	io.Writer
	stalled atomic.Bool                 // it was given up on, after a signal
	queue   atomic.Pointer[chan string] // of notices, while they must not wait
}{Writer: os.Stderr}

// Notice prints a message. Whatever users' text is in it stays text.
func Notice(format string, args ...any) {
	line := "throttle: " + Printable(fmt.Sprintf(format, args...))
	queue := stderr.queue.Load()
	if queue == nil {
		PrintLine(line)
		return
	}
	select {
	case *queue <- line:
	default:
	}
}

// QueueNotices keeps notices from waiting for stderr, until flush. Those that
// find the queue full are lost.
func QueueNotices() (flush func()) {
	queue := make(chan string, 256)
	var printing sync.WaitGroup
	printing.Go(func() {
		for line := <-queue; line != ""; line = <-queue {
			PrintLine(line)
		}
	})
	stderr.queue.Store(&queue)
	return func() {
		stderr.queue.Store(nil)
		queue <- ""
		printing.Wait()
	}
}

// SetStderr sends messages through w, so that they pass above the meter.
func SetStderr(w io.Writer) {
	stderr.Lock()
	defer stderr.Unlock()
	stderr.Writer = w
}

// Stderr returns a writer to where messages go, for the output of other programs.
func Stderr() io.Writer { return stderrWriter{} }

type stderrWriter struct{}

func (stderrWriter) Write(data []byte) (int, error) {
	stderr.Lock()
	defer stderr.Unlock()
	return stderr.Write(data)
}

// PrintLine prints a line on stderr as it stands. After a signal, it gives up on a stalled stderr.
func PrintLine(line string) {
	write := func() error {
		_, _ = io.WriteString(Stderr(), line+"\n") // nowhere is left to complain
		return nil
	}
	if !stderr.stalled.Load() && signals.UnlessStuck(signals.First(), nil, write) != nil {
		stderr.stalled.Store(true)
	}
}

// Printable escapes what a terminal would obey, or could not show.
func Printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// Plural is a count with its noun: "1 line", "2 lines".
func Plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if noun == "reply" {
		return fmt.Sprintf("%d replies", n)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
