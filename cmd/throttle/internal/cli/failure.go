package cli

import (
	"errors"
	"fmt"
)

// Exit statuses that all commands share.
const (
	ExitFailed = 1
	ExitUsage  = 2
)

// A Failure is an error with its exit status, and a hint at the likely fix.
type Failure struct {
	Err    error // nil if there is nothing to say
	Status int
	Advice string
}

// Failed is a failure while running.
func Failed(err error) *Failure { return &Failure{Err: err, Status: ExitFailed} }

// Usage is a mistake on the command line.
func Usage(err error) *Failure { return &Failure{Err: err, Status: ExitUsage} }

// Usagef is [Usage] with the message of [fmt.Errorf].
func Usagef(format string, args ...any) *Failure { return Usage(fmt.Errorf(format, args...)) }

// Hint sets the advice, and returns f.
func (f *Failure) Hint(format string, args ...any) *Failure {
	f.Advice = fmt.Sprintf(format, args...)
	return f
}

func (f *Failure) Error() string { return fmt.Sprint(f.Err) }
func (f *Failure) Unwrap() error { return f.Err }

// RootCause returns the innermost error of err, without the operation and the
// path that packages os and net put in front.
func RootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
