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
	// Blamed lists the ranks at fault, where that is known.
	Blamed []int `json:",omitempty"`
}

func (e *Error) Error() string { return e.Message }

// ErrInProgress tells the caller of a non-blocking communicator to poll it.
var ErrInProgress = &Error{Code: InProgress, Message: "in progress"}

// Errorf returns an error with the code c.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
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

// Flatten returns err's code and blame with its whole message.
func Flatten(err error) *Error {
	flat := &Error{Code: CodeOf(err), Message: err.Error()}
	if coded, ok := errors.AsType[*Error](err); ok {
		flat.Blamed = coded.Blamed
	}
	return flat
}

// Blaming is Flatten, with some ranks blamed unless others already are.
func Blaming(err error, ranks ...int) *Error {
	const mostBlamed = 64
	flat := Flatten(err)
	if len(flat.Blamed) == 0 {
		flat.Blamed = ranks
	}
	flat.Blamed = flat.Blamed[:min(len(flat.Blamed), mostBlamed)]
	return flat
}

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
