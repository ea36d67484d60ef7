package plugin

import (
	"fmt"

	"tutti/core/fault"
)

// Result is the ncclResult_t that a plugin returned.
type Result int32

// missing is the result of a function that the plugin leaves out.
const missing Result = -1

// Of returns nil for success, and otherwise an error that names the call and quotes the last warning
// that a plugin has logged since the previous error.
func (r Result) Of(call string) error {
	if r == 0 {
		return nil
	}
	if r == missing {
		return fault.InvalidUsage.Errorf("the plugin has no %s", call)
	}
	message := fmt.Sprintf("the plugin's %s returned error %d", call, r)
	if warning := lastWarning.Swap(nil); warning != nil {
		message += fmt.Sprintf(", and its last warning was %q", *warning)
	}
	code := fault.Code(r)
	if code < fault.Driver || code > fault.Remote {
		code = fault.Internal
	}
	return code.Errorf("%s", message)
}
