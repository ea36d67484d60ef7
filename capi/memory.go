package main

// #include <stdint.h>
import "C"

import (
	"sync/atomic"

	"tutti/core/fault"
	"tutti/core/status"
	"tutti/core/window"
	"tutti/enqueue"
)

// answer stores what a query gives where an argument points, or zero if it fails.
func answer[T any](name, argument string, out word, query func() (T, error)) C.int {
	return run(name, func() error {
		place, err := required[T](argument, out)
		if err == nil {
			*place, err = query()
		}
		return err
	})
}

//export tuttiMemAlloc
func tuttiMemAlloc(out word, size C.uint64_t) C.int {
	return answer("ncclMemAlloc", "ptr", out, func() (uintptr, error) {
		if size == 0 {
			return 0, nil
		}
		if size > status.MaxCount {
			return 0, fault.InvalidArgument.Errorf("size %d is more than any memory holds", uint64(size))
		}
		_, on, err := currentDevice()
		if err != nil {
			return 0, err
		}
		return window.Allocate(on, uint64(size))
	})
}

//export tuttiMemFree
func tuttiMemFree(pointer word) C.int {
	return run("ncclMemFree", func() error {
		if pointer != 0 && !window.Free(uintptr(pointer)) {
			return fault.InvalidArgument.Errorf("ptr %#x is not from ncclMemAlloc, or was freed", uint64(pointer))
		}
		return nil
	})
}

func deregister(name string, handle word, argument string, registration word) C.int {
	return run(name, func() error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		return c.Deregister(argument, uintptr(registration))
	})
}

//export tuttiCommRegister
func tuttiCommRegister(handle, buffer word, size C.uint64_t, out word) C.int {
	return answer("ncclCommRegister", "handle", out, func() (uintptr, error) {
		c, err := commOf(handle)
		if err != nil {
			return 0, err
		}
		return c.Register(uintptr(buffer), uint64(size))
	})
}

//export tuttiCommDeregister
func tuttiCommDeregister(handle, registration word) C.int {
	return deregister("ncclCommDeregister", handle, "handle", registration)
}

//export tuttiCommWindowRegister
func tuttiCommWindowRegister(thread, handle, buffer word, size C.uint64_t, out word, flags C.int) C.int {
	return runInGroup("ncclCommWindowRegister", thread, func(group *enqueue.Group) error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		place, err := required[uintptr]("win", out)
		if err != nil {
			return err
		}
		*place = 0
		jobs, err := c.RegisterWindow(uintptr(buffer), uint64(size), int32(flags), func(made uintptr) { atomic.StoreUintptr(place, made) })
		if err != nil {
			return err
		}
		return submit(group, jobs...)
	})
}

//export tuttiCommWindowDeregister
func tuttiCommWindowDeregister(handle, win word) C.int {
	return deregister("ncclCommWindowDeregister", handle, "win", win)
}

func windowsOf(handle word) (*window.Set, error) {
	c, err := commOf(handle)
	if err != nil {
		return nil, err
	}
	return c.Windows()
}

//export tuttiWinGetUserPtr
func tuttiWinGetUserPtr(handle, win, out word) C.int {
	return answer("ncclWinGetUserPtr", "outUserPtr", out, func() (uintptr, error) {
		set, err := windowsOf(handle)
		if err != nil {
			return 0, err
		}
		w, err := set.Window("win", uintptr(win))
		if err != nil {
			return 0, err
		}
		return w.Address, nil
	})
}

func queryPointer(name string, win, out word, query func(*window.Window) (uintptr, error)) C.int {
	return answer(name, "outPtr", out, func() (uintptr, error) {
		w, err := window.Find(uintptr(win))
		if err != nil {
			return 0, err
		}
		return query(w)
	})
}

//export tuttiGetLsaDevicePointer
func tuttiGetLsaDevicePointer(win word, offset C.uint64_t, lsaRank C.int, out word) C.int {
	return queryPointer("ncclGetLsaDevicePointer", win, out, func(w *window.Window) (uintptr, error) {
		return w.LSAAddress(int32(lsaRank), uint64(offset), 1)
	})
}

//export tuttiGetPeerDevicePointer
func tuttiGetPeerDevicePointer(win word, offset C.uint64_t, peer C.int, out word) C.int {
	return queryPointer("ncclGetPeerDevicePointer", win, out, func(w *window.Window) (uintptr, error) {
		return w.PeerAddress(int32(peer), uint64(offset))
	})
}

//export tuttiGetLsaMultimemDevicePointer
func tuttiGetLsaMultimemDevicePointer(win word, offset C.uint64_t, out word) C.int {
	return queryPointer("ncclGetLsaMultimemDevicePointer", win, out, func(w *window.Window) (uintptr, error) {
		return w.MulticastAddress(uint64(offset))
	})
}

//export tuttiGetMultimemDevicePointer
func tuttiGetMultimemDevicePointer(win word, offset C.uint64_t, multimem, out word) C.int {
	return queryPointer("ncclGetMultimemDevicePointer", win, out, func(w *window.Window) (uintptr, error) {
		if multimem == 0 || uintptr(multimem) != w.MulticastBase() {
			return 0, fault.InvalidArgument.Errorf("multimem %#x is not a handle of the window's communicator", uint64(multimem))
		}
		return w.MulticastAddress(uint64(offset))
	})
}
