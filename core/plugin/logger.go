package plugin

/*
#include <stdint.h>

uintptr_t tutti_plugin_logger(void);
uintptr_t tutti_plugin_event_sink(void);
*/
import "C"

import (
	"path"
	"sync"
	"sync/atomic"
	"syscall"

	"tutti/core/diag"
	"tutti/core/fault"
)

// Logger returns an ncclDebugLogger_t, which any thread may call.
func Logger() uintptr { return uintptr(C.tutti_plugin_logger()) }

// EventSink returns an ncclProfilerCallback_t that does nothing.
func EventSink() uintptr { return uintptr(C.tutti_plugin_event_sink()) }

// subsystems is in the order of NCCL's bits.
var subsystems = []diag.Subsystem{
	diag.Init, diag.Coll, diag.P2P, diag.SHM, diag.Net, diag.Graph, diag.Tuning, diag.Env,
	diag.Alloc, diag.Call, diag.Proxy, diag.NVLS, diag.Bootstrap, diag.Reg, diag.Profile,
}

var lastWarning atomic.Pointer[string]

// quiet holds the ids of the threads that are in Quietly.
var quiet sync.Map

// Quietly turns the warnings that a plugin logs during the calls into lines of the level Info. The goroutine
// must be locked to its thread.
func Quietly(calls func()) {
	quiet.Store(syscall.Gettid(), nil)
	defer quiet.Delete(syscall.Gettid())
	calls()
}

//export tuttiPluginLog
func tuttiPluginLog(isWarning C.int, bits C.ulong, file *C.char, line C.int, text *C.char) {
	_ = fault.Guard(func() error {
		if _, isQuiet := quiet.Load(syscall.Gettid()); isWarning != 0 && !isQuiet {
			warning := C.GoString(text)
			lastWarning.Store(&warning)
			diag.Log(0).Warn("%s (%s:%d)", warning, path.Base(C.GoString(file)), int(line))
			return nil
		}
		var set diag.Subsystem
		for bit, subsystem := range subsystems {
			if bits>>bit&1 != 0 {
				set |= subsystem
			}
		}
		if diag.Enabled(set) {
			diag.Log(0).Info(set, "%s", C.GoString(text))
		}
		return nil
	})
}
