package main

// #include <stdint.h>
import "C"

import (
	"sync"

	"tutti/core/fault"
	"tutti/core/status"
	"tutti/device"
)

// allocations holds the device.Mapping of each address from ncclMemAlloc.
var allocations sync.Map

//export tuttiMemAlloc
func tuttiMemAlloc(out word, size C.uint64_t) C.int {
	return run("ncclMemAlloc", func() error {
		pointer, err := required[uintptr]("ptr", out)
		if err != nil {
			return err
		}
		if *pointer = 0; size == 0 {
			return nil
		}
		if size > status.MaxCount {
			return fault.InvalidArgument.Errorf("size %d is more than any memory holds", uint64(size))
		}
		_, on, err := currentDevice()
		if err != nil {
			return err
		}
		mapping, err := on.Allocate(uint64(size))
		if err == nil {
			allocations.Store(mapping.Address, mapping)
			*pointer = mapping.Address
		}
		return err
	})
}

//export tuttiMemFree
func tuttiMemFree(pointer word) C.int {
	return run("ncclMemFree", func() error {
		if mapping, isKnown := allocations.LoadAndDelete(uintptr(pointer)); isKnown {
			mapping.(device.Mapping).Unmap()
		} else if pointer != 0 {
			return fault.InvalidArgument.Errorf("ptr %#x is not from ncclMemAlloc, or was freed", uint64(pointer))
		}
		return nil
	})
}

func register(name string, handle, buffer word, size C.uint64_t, argument string, out word) C.int {
	return run(name, func() error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		registration, err := required[uintptr](argument, out)
		if err == nil {
			*registration, err = c.Register(uintptr(buffer), uint64(size))
		}
		return err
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
	return register("ncclCommRegister", handle, buffer, size, "handle", out)
}

//export tuttiCommDeregister
func tuttiCommDeregister(handle, registration word) C.int {
	return deregister("ncclCommDeregister", handle, "handle", registration)
}

//export tuttiCommWindowRegister
func tuttiCommWindowRegister(handle, buffer word, size C.uint64_t, out word, flags C.int) C.int {
	return register("ncclCommWindowRegister", handle, buffer, size, "win", out)
}

//export tuttiCommWindowDeregister
func tuttiCommWindowDeregister(handle, window word) C.int {
	return deregister("ncclCommWindowDeregister", handle, "win", window)
}
