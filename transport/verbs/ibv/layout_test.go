package ibv

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const header = "/usr/include/infiniband/verbs.h"

func squeeze(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// assertions turns layout.go into assertions for the C compiler.
type assertions struct {
	strings.Builder
	types.Sizes
	// members and constants hold the header's names in lower and in upper case, by their squeezed forms.
	members, constants map[string]string
}

func (a *assertions) add(format string, args ...any) {
	claim := fmt.Sprintf(format, args...)
	fmt.Fprintf(a, "_Static_assert(%s, %q);\n", claim, claim)
}

func (a *assertions) addFields(tag, path string, start int64, layout *types.Struct) {
	var fields []*types.Var
	for field := range layout.Fields() {
		fields = append(fields, field)
	}
	for i, offset := range a.Offsetsof(fields) {
		if fields[i].Name() == "_" {
			continue
		}
		member := path + a.members[squeeze(fields[i].Name())]
		a.add("offsetof(%s, %s) == %d", tag, member, start+offset)
		if inner, isStruct := fields[i].Type().Underlying().(*types.Struct); isStruct {
			a.addFields(tag, member+".", start+offset, inner)
		} else {
			a.add("sizeof(((%s*)0)->%s) == %d", tag, member, a.Sizeof(fields[i].Type()))
		}
	}
}

func (a *assertions) addObject(object types.Object) {
	name := "ibv" + squeeze(object.Name())
	if constant, isConstant := object.(*types.Const); isConstant {
		a.add("%s == %s", a.constants[name], constant.Val())
	}
	layout, isStruct := object.Type().Underlying().(*types.Struct)
	if !isStruct || object.Name() == "Remote" { // It has no name in C, and is checked within sendWR.
		return
	}
	tag, relation := "struct "+a.members[name], "=="
	switch object.Name() {
	case "device", "context", "contextOps", "compChannel", "mr", "qp":
		relation = ">="
	case "PortAttr":
		relation = "<="
	}
	a.add("sizeof(%s) %s %d", tag, relation, a.Sizeof(layout))
	a.addFields(tag, "", 0, layout)
}

func TestLayoutsAndConstantsAreTheHeaders(t *testing.T) {
	if _, err := os.Stat(header); err != nil {
		t.Skipf("needs libibverbs-dev: %v", err)
	}
	text, err := exec.Command("cc", "-E", "-dD", header).Output()
	if err != nil {
		t.Fatal(err)
	}
	a := &assertions{Sizes: types.SizesFor("gc", runtime.GOARCH), members: map[string]string{}, constants: map[string]string{}}
	for _, name := range regexp.MustCompile(`\b[a-z][a-z0-9_]*\b`).FindAllString(string(text), -1) {
		a.members[squeeze(name)] = max(a.members[squeeze(name)], name)
	}
	for _, name := range regexp.MustCompile(`\bIBV_\w+`).FindAllString(string(text), -1) {
		a.constants[squeeze(name)] = name
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "layout.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	layouts, err := new(types.Config).Check("ibv", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range layouts.Scope().Names() {
		a.addObject(layouts.Scope().Lookup(name))
	}
	compiler := exec.Command("cc", "-fsyntax-only", "-include", header, "-include", "stddef.h", "-x", "c", "-")
	compiler.Stdin = strings.NewReader(a.String())
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if count := strings.Count(a.String(), "\n"); count < 150 {
		t.Errorf("only %d things were compared", count)
	}
}
