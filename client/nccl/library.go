// Package nccl binds the C ABI of any NCCL library, given its path.
//
// Groups and the current device belong to the calling thread, so callers lock their goroutines.
package nccl

import (
	"errors"
	"fmt"

	"tutti/client/native"
	"tutti/core/coll"
)

// Result is ncclResult_t.
type Result int32

// The result codes.
const (
	Success Result = iota
	UnhandledCudaError
	SystemError
	InternalError
	InvalidArgument
	InvalidUsage
	RemoteError
	InProgress
)

// Error is a result other than Success, InProgress included.
type Error struct {
	Call    string
	Result  Result
	Meaning string // from ncclGetErrorString
	Message string // from ncclGetLastError, which all the threads of a process share
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s returned %d (%s): %s", e.Call, e.Result, e.Meaning, e.Message)
}

// ResultOf is the code behind an error. An error that did not come from the library gives -1.
func ResultOf(err error) Result {
	if err == nil {
		return Success
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Result
	}
	return -1
}

// Library is a loaded NCCL. It need only export the functions that are called.
type Library struct {
	handle               native.Library
	moves                [coll.Recv + 1]function
	groupStart, groupEnd function
}

type function struct {
	name    string
	address native.Func
	missing error
}

// Open loads the library. It calls none of its functions.
func Open(path string) (*Library, error) {
	handle, err := native.Open(path)
	if err != nil {
		return nil, err
	}
	l := &Library{handle: handle}
	for kind := range l.moves {
		l.moves[kind] = l.lookup("nccl" + coll.Kind(kind).String())
	}
	l.groupStart, l.groupEnd = l.lookup("ncclGroupStart"), l.lookup("ncclGroupEnd")
	return l, nil
}

func (l *Library) lookup(name string) function {
	address, err := l.handle.Lookup(name)
	return function{name, address, err}
}

// Call calls any function that takes integers and pointers and returns a result code.
func (l *Library) Call(name string, args ...uintptr) error { return l.invoke(l.lookup(name), args...) }

func (l *Library) invoke(f function, args ...uintptr) error {
	if f.missing != nil {
		return f.missing
	}
	return l.explain(f.name, Result(f.address.Call(args...)))
}

func (l *Library) explain(call string, result Result) error {
	if result == Success {
		return nil
	}
	return &Error{call, result, l.ErrorString(result), l.LastError()}
}

func (l *Library) text(name string, arg uintptr) string {
	f := l.lookup(name)
	if f.missing != nil {
		return f.missing.Error()
	}
	return native.String(f.address.Call(arg))
}

// ErrorString calls ncclGetErrorString.
func (l *Library) ErrorString(result Result) string {
	return l.text("ncclGetErrorString", uintptr(result))
}

// LastError calls ncclGetLastError with no communicator.
func (l *Library) LastError() string { return l.text("ncclGetLastError", 0) }

// Version calls ncclGetVersion.
func (l *Library) Version() (int32, error) {
	return native.Out[int32](func(out uintptr) error { return l.Call("ncclGetVersion", out) })
}

// UniqueID is ncclUniqueId.
type UniqueID = [128]byte

// UniqueID calls ncclGetUniqueId.
func (l *Library) UniqueID() (UniqueID, error) {
	return native.Out[UniqueID](func(out uintptr) error { return l.Call("ncclGetUniqueId", out) })
}

// GroupStart calls ncclGroupStart. It does not allocate.
func (l *Library) GroupStart() error { return l.invoke(l.groupStart) }

// GroupEnd calls ncclGroupEnd. It does not allocate.
func (l *Library) GroupEnd() error { return l.invoke(l.groupEnd) }

// MemAlloc calls ncclMemAlloc.
func (l *Library) MemAlloc(size int) (uintptr, error) {
	return native.Out[uintptr](func(out uintptr) error { return l.Call("ncclMemAlloc", out, uintptr(size)) })
}

// MemFree calls ncclMemFree.
func (l *Library) MemFree(address uintptr) error { return l.Call("ncclMemFree", address) }
