package arith

import "runtime"

// floatMode is the value of a thread's floating-point control register.
type floatMode uint32

func currentMode() floatMode
func setMode(mode floatMode)

// enterIEEEMode makes the thread round to nearest even, keep denormals and trap on nothing, and returns
// its former mode. The goroutine stays on the thread until restore, even if the mode was right already:
// the runtime's other threads inherit their modes from the foreign threads that started them.
func enterIEEEMode() floatMode {
	runtime.LockOSThread()
	former := currentMode()
	if !former.isIEEE() {
		setMode(ieeeMode)
	}
	return former
}

func (m floatMode) restore() {
	if !m.isIEEE() {
		setMode(m)
	}
	runtime.UnlockOSThread()
}

func (m floatMode) isIEEE() bool { return m&^statusFlags == ieeeMode }
