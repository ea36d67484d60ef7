// Package plugin finds plugins where NCCL would, and calls them.
//
// A library is never unloaded, since its threads and exit handlers may outlive its use.
package plugin

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/ebitengine/purego"

	"tutti/core/diag"
)

// Prefix begins the name of a plugin's file. The library sets it as it is loaded.
var Prefix = "libnccl"

// Kind is an interface that a plugin may have.
type Kind struct {
	// Name is as in libnccl-NAME.so.
	Name string
	// Symbol is followed by _v and a version from Oldest to Newest.
	Symbol         string
	Oldest, Newest int
}

// Net is the kind whose library may hold the others too.
var Net = Kind{"net", "ncclNetPlugin", 8, 11}

// Table is the structure that a plugin exports: a name, and then functions.
type Table struct {
	Version          int
	address, library uintptr
}

type query struct {
	kind Kind
	name string
}

// answers holds a func() (Table, bool) for each query.
var answers sync.Map

// Find returns the newest version of the plugin that a setting names. An empty name means the default
// library. Only the first search for a name is made, and logged.
func (k Kind) Find(name string) (Table, bool) {
	if isNone(name) {
		return Table{}, false
	}
	answer, _ := answers.LoadOrStore(query{k, name}, sync.OnceValues(func() (Table, bool) { return k.search(name) }))
	return answer.(func() (Table, bool))()
}

// FindOrShare is Find, but falls back on the library of the first of the net plugins that exists.
func (k Kind) FindOrShare(name string, netNames []string) (Table, bool) {
	if table, isFound := k.Find(name); isFound || isNone(name) {
		return table, isFound
	}
	for _, netName := range netNames {
		if net, isFound := Net.Find(netName); isFound {
			return k.Beside(net)
		}
	}
	return Table{}, false
}

// Beside looks in the library of another plugin.
func (k Kind) Beside(other Table) (Table, bool) {
	for version := k.Newest; version >= k.Oldest; version-- {
		if address, err := purego.Dlsym(other.library, fmt.Sprintf("%s_v%d", k.Symbol, version)); err == nil {
			return Table{version, address, other.library}, true
		}
	}
	return Table{}, false
}

func isNone(name string) bool { return strings.EqualFold(name, "none") }

func (k Kind) search(name string) (Table, bool) {
	table, err := k.load(name)
	switch {
	case err == nil:
		diag.Log(0).Info(diag.Init, "loaded the %s plugin %s (v%d)", k.Name, table.Name(), table.Version)
	case name != "":
		diag.Log(0).Alert("the %s plugin %s cannot be used: %v", k.Name, name, err)
	case !errors.Is(err, errAbsent):
		diag.Log(0).Warn("the default %s plugin cannot be used: %v", k.Name, err)
	}
	return table, err == nil
}

var errAbsent = errors.New("no library is found")

func (k Kind) load(name string) (Table, error) {
	// The loader keeps its error by thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	files := k.files(name)
	failure := fmt.Errorf("%w as %s", errAbsent, strings.Join(files, " or "))
	for _, file := range files {
		library, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err != nil {
			if text := err.Error(); !strings.HasPrefix(text, file+":") || !strings.HasSuffix(text, "No such file or directory") {
				failure = err
			}
			continue
		}
		if table, isFound := k.Beside(Table{library: library}); isFound {
			return table, nil
		}
		return Table{}, fmt.Errorf("it exports none of %s_v%d to v%d", k.Symbol, k.Oldest, k.Newest)
	}
	return Table{}, failure
}

// files lists what a name may stand for. The empty file is the program itself.
func (k Kind) files(name string) []string {
	switch {
	case name == "":
		return []string{Prefix + "-" + k.Name + ".so"}
	case strings.EqualFold(name, "STATIC_PLUGIN"):
		return []string{""}
	case strings.Contains(name, "/"), strings.HasPrefix(name, "lib") && strings.HasSuffix(name, ".so"):
		return []string{name}
	default:
		return []string{name, Prefix + "-" + k.Name + "-" + name + ".so"}
	}
}
