package plugin

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// OpenPlain returns the table of a plugin whose file and symbol follow no pattern and carry no version.
func OpenPlain(file, symbol string) (Table, error) {
	// The loader keeps its error by thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	library, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return Table{}, err
	}
	address, err := purego.Dlsym(library, symbol)
	return Table{address: address, library: library}, err
}
