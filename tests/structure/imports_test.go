package structure

import (
	"iter"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the bottom up. Each imports only from the layers below its own.
var layers = [][]string{
	// The library.
	{"core/coll", "core/diag", "core/fault", "core/inherit", "device/kernels", "graph/topo/xmltree", "transport/bell", "transport/verbs/ibv"},
	{"core/config", "core/status", "core/timeline", "device/host/arith", "graph/plan", "graph/topo"},
	{"core/bootstrap/switchboard", "core/plugin", "device/detect", "graph/algo", "graph/search", "transport/fifo"},
	{"core/bootstrap", "core/plugin/profiler", "core/plugin/scheduler", "core/plugin/tuner", "device/program", "graph/choice", "transport"},
	{"core/standing"},
	{"core/health", "device", "graph/msccl"},
	{"device/gpu", "device/host", "transport/memlink", "transport/netplugin", "transport/tcp", "transport/verbs"},
	{"core/window", "device/accel", "enqueue", "transport/proxy"},
	{"device/cuda", "device/hip"},
	{"core/comm"},
	{"capi"},
	// Its clients.
	{"client/native"},
	{"client/job", "client/nccl", "client/platform"},
	{"client/oracle"},
	{"cmd/tutti/draw", "cmd/tutti/home"},
	{"cmd/tutti/bench"},
	{"cmd/tutti/doctor"},
	{"cmd/tutti"},
	// What only tests import, beside all of tests/.
	{"graph/msccl/msccltest", "graph/topo/topotest", "transport/transporttest"},
}

// isWithin reports whether a package is one of the trees, or under one.
func isWithin(name string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(name+"/", tree+"/") })
}

// ownPackages gives the module's packages outside tests/, by their paths in it.
func ownPackages() iter.Seq2[string, listing] {
	return func(yield func(string, listing) bool) {
		for path, p := range listings() {
			if name, isOwn := strings.CutPrefix(path, module); isOwn && !isWithin(name, "tests") && !yield(name, p) {
				return
			}
		}
	}
}

func TestImportsGoDownTheLayers(t *testing.T) {
	layerOf := map[string]int{}
	for layer, names := range layers {
		for _, name := range names {
			if layerOf[name] = layer; listings()[module+name].Dir == "" {
				t.Errorf("%s is in the table, but does not exist", name)
			}
		}
	}
	for name, p := range ownPackages() {
		layer, isListed := layerOf[name]
		if !isListed {
			t.Errorf("%s is in no layer", name)
			continue
		}
		for _, path := range p.Imports {
			if imported, isOwn := strings.CutPrefix(path, module); isOwn && (layerOf[imported] >= layer || isWithin(imported, "tests")) {
				t.Errorf("%s imports %s, which is not in a lower layer", name, imported)
			}
		}
	}
}

// The planning is tested from text files alone.
func TestGraphNeedsNoDriverSocketOrC(t *testing.T) {
	barred := []string{module + "device", module + "transport/memlink", "net", "runtime/cgo", "github.com/ebitengine/purego", "github.com/NVIDIA"}
	for name, p := range ownPackages() {
		for _, path := range p.Deps {
			if isWithin(name, "graph") && name != "graph/topo/topotest" && path != "net/netip" && isWithin(path, barred...) {
				t.Errorf("%s depends on %s", name, path)
			}
		}
	}
}

// A client judges any NCCL library, and so shares no logic with this one.
func TestClientTakesOnlyNamesFromTheLibrary(t *testing.T) {
	for name, p := range ownPackages() {
		for _, path := range p.Deps {
			if imported, isOwn := strings.CutPrefix(path, module); isOwn && isWithin(name, "client") && !isWithin(imported, "client", "core/coll") {
				t.Errorf("%s depends on %s", name, imported)
			}
		}
	}
}

func TestCgoStaysAtTheEdges(t *testing.T) {
	for name, p := range ownPackages() {
		if len(p.CgoFiles) > 0 && !isWithin(name, "capi", "device/accel", "device/cuda", "device/hip", "device/detect", "core/plugin", "transport/verbs", "client") {
			t.Errorf("%s uses cgo in %v", name, p.CgoFiles)
		}
	}
}
