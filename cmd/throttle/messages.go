package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unicode/utf8"
)

// Messages go to stderr, in lower case after the program's name. An error
// names the cause, and may be followed by a hint at the likely fix.

// Exit statuses.
const (
	exitFailed  = 1
	exitUsage   = 2
	exitRefused = 75 // EX_TEMPFAIL
)

// stderr is where messages go. The progress meter puts its own writer here.
var stderr = struct {
	sync.Mutex
	io.Writer
	stalled atomic.Bool                 // it was given up on, after a signal
	queue   atomic.Pointer[chan string] // of notices, while they must not wait
}{Writer: os.Stderr}

// notice prints a message. Whatever users' text is in it stays text.
func notice(format string, args ...any) {
	line := "throttle: " + printable(fmt.Sprintf(format, args...))
	queue := stderr.queue.Load()
	if queue == nil {
		printLine(line)
		return
	}
	select {
	case *queue <- line:
	default:
	}
}

// queueNotices keeps notices from waiting for stderr, until flush. Those that
// find the queue full are lost.
func queueNotices() (flush func()) {
	queue := make(chan string, 256)
	var printing sync.WaitGroup
	printing.Go(func() {
		for line := <-queue; line != ""; line = <-queue {
			printLine(line)
		}
	})
	stderr.queue.Store(&queue)
	return func() {
		stderr.queue.Store(nil)
		queue <- ""
		printing.Wait()
	}
}

func printLine(line string) {
	write := func() error {
		stderr.Lock()
		defer stderr.Unlock()
		_, _ = io.WriteString(stderr.Writer, line+"\n") // nowhere is left to complain
		return nil
	}
	if !stderr.stalled.Load() && unlessStuck(signalled, nil, write) != nil {
		stderr.stalled.Store(true)
	}
}

// printable escapes what a terminal would obey, or could not show.
func printable(text string) string {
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

// A failure is an error with its exit status and its hint.
type failure struct {
	err    error // nil if there is nothing to say
	status int
	advice string
}

func failed(err error) *failure                  { return &failure{err: err, status: exitFailed} }
func usage(err error) *failure                   { return &failure{err: err, status: exitUsage} }
func usagef(format string, args ...any) *failure { return usage(fmt.Errorf(format, args...)) }

func (f *failure) hint(format string, args ...any) *failure {
	f.advice = fmt.Sprintf(format, args...)
	return f
}

func (f *failure) Error() string { return fmt.Sprint(f.err) }
func (f *failure) Unwrap() error { return f.err }

// explain prints err, and returns what is left of it for exit.
func explain(err error) error {
	if _, killed := errors.AsType[killedBy](err); err == nil || killed {
		return err
	}
	if errors.Is(err, syscall.EPIPE) && !errors.As(err, new(*failure)) {
		return killedBy{syscall.SIGPIPE}
	}
	f, ok := errors.AsType[*failure](err)
	if !ok {
		f = failed(err)
	}
	if f.err != nil {
		notice("%v", err)
	}
	if f.advice != "" {
		notice("hint: %s", f.advice)
	}
	return &failure{status: f.status}
}

func exit(err error) {
	err = explain(err)
	if killed, ok := errors.AsType[killedBy](err); ok {
		killed.die()
	}
	if f, ok := errors.AsType[*failure](err); ok {
		os.Exit(f.status)
	}
}

// plural is a count with its noun: "1 line", "2 lines".
func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
