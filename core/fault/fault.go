// Package fault gives errors the result code that the C API returns for them.
package fault

import (
	"errors"
	"fmt"
)

// Code is an ncclResult_t.
type Code int32

// The result codes.
const (
	Success Code = iota
	Driver
	System
	Internal
	InvalidArgument
	InvalidUsage
	Remote
	InProgress
)

// Error is an error with a result code. It can be sent to other ranks.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// ErrInProgress tells the caller of a non-blocking communicator to poll it.
var ErrInProgress = &Error{InProgress, "in progress"}

// Errorf returns an error with the code c.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// CodeOf returns the code that err carries. An error without one came from the operating system.
func CodeOf(err error) Code {
	if err == nil {
		return Success
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return System
}

// Flatten returns err's code with its whole message.
func Flatten(err error) *Error { return &Error{CodeOf(err), err.Error()} }

// Guard runs f and returns a panic as an error. Every goroutine runs under it, since a panic would
// end the host program.
func Guard(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = FromPanic(cause)
		}
	}()
	return f()
}

// FromPanic turns a recovered value into an error.
func FromPanic(cause any) error {
	if access, ok := cause.(interface{ Addr() uintptr }); ok {
		return InvalidArgument.Errorf("address %#x is not accessible host memory", access.Addr())
	}
	return Internal.Errorf("internal error: %v", cause)
}
