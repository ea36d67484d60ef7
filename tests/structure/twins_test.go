package structure

import (
	"cmp"
	"fmt"
	"go/types"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// twins writes static_asserts that C names agree with their twins in Go.
type twins struct {
	*testing.T
	// members gives a Go field's C member by "Type.field" or "field", where the two differ by more than the first letter's case.
	members    map[string]string
	assertions strings.Builder
}

var sizes = types.SizesFor("gc", runtime.GOARCH)

func (w *twins) assert(expression string, want any) {
	fmt.Fprintf(&w.assertions, "static_assert((long long)(%s) == %v, \"%[1]s is %[2]v in Go\");\n", expression, want)
}

// pair asserts a C constant's value, or a C struct's layout. The twin is a reference for evaluate.
func (w *twins) pair(name, twin string) {
	switch found, err := evaluate(twin); {
	case err != nil:
		w.Errorf("the twin of %s: %v", name, err)
	case found.Value != nil:
		w.assert(name, found.Value.ExactString())
	default:
		w.assert("sizeof("+name+")", sizes.Sizeof(found.Type))
		w.assertFields(name, "", found.Type, 0)
	}
}

// assertFields asserts the offset and size of all that lies within the member at a path.
func (w *twins) assertFields(name, path string, t types.Type, offset int64) {
	owner := types.TypeString(t, func(*types.Package) string { return "" })
	switch inner := t.Underlying().(type) {
	case *types.Array:
		w.assert(fmt.Sprintf("sizeof(((%s*)0)->%s[0])", name, path), sizes.Sizeof(inner.Elem()))
		w.assertFields(name, path+"[0]", inner.Elem(), offset)
	case *types.Struct:
		fields := slices.Collect(inner.Fields())
		for i, at := range sizes.Offsetsof(fields) {
			field := fields[i]
			if field.Name() == "_" || field.Pkg().Path() == "sync/atomic" {
				continue
			}
			member := cmp.Or(w.members[owner+"."+field.Name()], w.members[field.Name()], strings.ToLower(field.Name()[:1])+field.Name()[1:])
			member = strings.TrimPrefix(path+"."+member, ".")
			w.assert(fmt.Sprintf("offsetof(%s, %s)", name, member), offset+at)
			w.assert(fmt.Sprintf("sizeof(((%s*)0)->%s)", name, member), sizes.Sizeof(field.Type()))
			w.assertFields(name, member, field.Type(), offset+at)
		}
	}
}

// compile puts the assertions at the %s of a C++ file, and returns the compiler's errors.
func (w *twins) compile(file string, flags ...string) (errors string) {
	compiler := exec.Command("g++", append(flags, "-std=c++17", "-fsyntax-only", "-w", "-fno-diagnostics-show-caret", "-xc++", "-")...)
	compiler.Dir = root
	compiler.Stdin = strings.NewReader("#include <stddef.h>\n" + fmt.Sprintf(file, &w.assertions))
	if output, err := compiler.CombinedOutput(); err != nil {
		return fmt.Sprintf("%v\n%s", err, output)
	}
	return ""
}
