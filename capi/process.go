// The core of the library: a shared object that the C front loads. This package turns C's types into
// Go's, and errors into result codes. It holds no policy.
package main

// #cgo LDFLAGS: -Wl,--wrap=pthread_create -Wl,--wrap=tuttiPluginLog
// #include "front/shared.h"
import "C"

import (
	"errors"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"tutti/core/comm"
	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/core/plugin"
	"tutti/device"
)

func main() {}

// word is a pointer or a handle from C.
type word uintptr

var process *C.struct_tutti_process

//export tuttiStart
func tuttiStart(shared word) {
	process = at[C.struct_tutti_process](shared)
	process.descriptors = C.uintptr_t(addressOf(&inherit.Descriptors))
	process.descriptor_words = C.uint32_t(len(inherit.Descriptors))
	if process.is_rccl != 0 {
		plugin.Prefix = "librccl"
	}
	// Each rank of a process may keep a thread busy, and more than that only costs threads and memory.
	runtime.GOMAXPROCS(min(max(runtime.NumCPU(), 12), 40))
	go growDescriptorTable()
	run("loading", func() error {
		if insight := configureLog().Insight; insight.NVTXTool != "" && !insight.DisableNVTX {
			process.nvtx_tool = C.uintptr_t(lastingString(insight.NVTXTool))
		}
		return nil
	})
}

// tuttiWelcome gives the calling thread's goroutine the stack that its calls will need.
//
//export tuttiWelcome
func tuttiWelcome() { _ = guard(func() error { return nil }) }

// tuttiGreet makes Go know the calling thread, and leaves its stack small.
//
//export tuttiGreet
func tuttiGreet() {}

//export tuttiAlert
func tuttiAlert(text word) {
	run("loading", func() error { diag.Log(0).Alert("%s", stringAt(text)); return nil })
}

// tuttiBeforeExit is called when a process that has used a device exits, on a thread of its own.
// Communicators may be in use meanwhile, and afterwards.
//
//export tuttiBeforeExit
func tuttiBeforeExit() {
	run("exit", func() error { comm.BeforeExit(); comm.LeaveDrivers(); return nil })
}

func configureLog() *config.Settings {
	settings, _ := config.Load(cEnvironment{})
	settings.Log.Remember, settings.Log.Strftime = rememberError, strftime
	diag.Configure(settings.Log)
	return settings
}

//export tuttiResetDebugInit
func tuttiResetDebugInit() {
	run("ncclResetDebugInit", func() error { configureLog(); return nil })
}

//export tuttiRefuse
func tuttiRefuse(name word) { resultOf(borrowString(name), errUnsupported) }

var errUnsupported = fault.InvalidUsage.Errorf("this call is not supported by Tutti")

// run makes a call. A panic, such as from a wild pointer, becomes its error.
func run(name string, call func() error) C.int { return resultOf(name, guard(call)) }

func guard(call func() error) error {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	return withHeadroom(call)
}

func resultOf(name string, err error) C.int {
	if err != nil && !errors.Is(err, fault.ErrInProgress) {
		diag.Log(0).Warn("%s: %v", name, err)
	}
	return C.int(fault.CodeOf(err))
}

// required returns the place that an argument points to.
func required[T any](argument string, pointer word) (*T, error) {
	if pointer == 0 {
		return nil, fault.InvalidArgument.Errorf("%s is NULL", argument)
	}
	return at[T](pointer), nil
}

// reported holds the lines about settings that have been logged.
var reported sync.Map

func isNews(line string) bool {
	_, isOld := reported.LoadOrStore(line, nil)
	return !isOld
}

// readSettings logs what is new in them.
func readSettings() (*config.Settings, error) {
	settings, err := config.Load(cEnvironment{})
	settings.MSCCL.LibraryDirectory = libraryDirectory()
	settings.Reread = readSettings
	if banner := "NCCL version 2.28.9+Tutti"; isNews(banner) {
		diag.Banner(banner)
	}
	for _, warning := range settings.Warnings {
		if isNews(warning) {
			diag.Log(0).Alert("%s", warning)
		}
	}
	for _, variable := range settings.Used {
		if isNews(variable) {
			diag.Log(0).Info(diag.Env, "%s is set", variable)
		}
	}
	for _, variable := range settings.Ignored {
		if isNews(variable) {
			diag.Log(0).Info(diag.Env, "%s has no effect", variable)
		}
	}
	return settings, err
}

// openDriver reads the settings afresh, since programs change them as they go.
func openDriver() (*config.Settings, device.Driver, error) {
	settings, err := readSettings()
	if path := otherNCCL(); path != "" && isNews("a second NCCL") {
		diag.Log(0).Alert("this process has also loaded %s; a communicator, id or window of one NCCL must never reach the other", path)
	}
	if err != nil {
		return nil, nil, err
	}
	atomic.StoreUint32((*uint32)(&process.has_device), 1)
	keepHandlersOffGoStacks()
	driver, err := comm.Driver(settings)
	return settings, driver, err
}

// currentDevice returns the settings, and the calling thread's device.
func currentDevice() (*config.Settings, device.Device, error) {
	settings, driver, err := openDriver()
	if err != nil {
		return nil, nil, err
	}
	on, err := driver.Current()
	return settings, on, err
}
