// Package structure tests what the code is rather than what it does: which package imports which, that the two sides
// of shared memory agree on its layout, and that the compiled kernels order their accesses.
package structure

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	root   = "../.."
	module = "tutti/"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readFile(path string) string { return string(must(os.ReadFile(filepath.Join(root, path)))) }

// listing is what go list says of a package, its tests aside.
type listing struct {
	ImportPath, Dir, Export          string
	GoFiles, CgoFiles, Imports, Deps []string
}

// listings holds the module's packages and their dependencies, by import path.
var listings = sync.OnceValue(func() map[string]listing {
	list := exec.Command("go", "list", "-json=ImportPath,Dir,Export,GoFiles,CgoFiles,Imports,Deps", "-deps", "-export", "-buildvcs=false", "./...")
	list.Dir, list.Stderr = root, os.Stderr
	all := map[string]listing{}
	for decoder := json.NewDecoder(bytes.NewReader(must(list.Output()))); decoder.More(); {
		var p listing
		if err := decoder.Decode(&p); err != nil {
			panic(err)
		}
		all[p.ImportPath] = p
	}
	return all
})

// source is a type-checked package. Unlike reflection, it shows constants and what is not exported.
type source struct {
	*types.Package
	files       *token.FileSet
	definitions map[*ast.Ident]types.Object
}

var sources = map[string]source{}

func sourceOf(name string) source {
	if s, isKnown := sources[name]; isKnown {
		return s
	}
	p, s := listings()[module+name], source{files: token.NewFileSet(), definitions: map[*ast.Ident]types.Object{}}
	var files []*ast.File
	for _, file := range slices.Concat(p.GoFiles, p.CgoFiles) {
		files = append(files, must(parser.ParseFile(s.files, filepath.Join(p.Dir, file), nil, 0)))
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(listings()[path].Export) }
	// The package has compiled, so the only errors are those of not knowing C's names.
	checker := types.Config{Importer: importer.ForCompiler(s.files, "gc", open), FakeImportC: true, Error: func(error) {}}
	s.Package, _ = checker.Check(p.ImportPath, s.files, files, &types.Info{Defs: s.definitions})
	sources[name] = s
	return s
}

// evaluate takes a package and a type or a constant expression in it, as in "core/coll Recv + 1". A bare name may also
// be that of a function's own constant.
func evaluate(reference string) (types.TypeAndValue, error) {
	name, expression, _ := strings.Cut(reference, " ")
	s := sourceOf(name)
	result, err := types.Eval(s.files, s.Package, token.NoPos, expression)
	if err == nil && (result.IsType() || result.Value != nil) {
		return result, nil
	}
	for identifier, object := range s.definitions {
		if local, isConstant := object.(*types.Const); isConstant && identifier.Name == expression {
			return types.TypeAndValue{Type: local.Type(), Value: local.Val()}, nil
		}
	}
	return result, fmt.Errorf("%s has no type or constant %s", name, expression)
}
