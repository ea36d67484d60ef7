package sim

import (
	"path/filepath"
	"runtime"
	"testing"

	"tutti/device/kernels"
	"tutti/graph/topo/topotest"
)

// Fleet returns the eight-GPU machines on which the library is tested, by name. Ranks on A100s pull
// data from their peers, where all others push.
func Fleet() map[string]Options {
	return map[string]Options{
		"h100":     {Topology: topotest.Own("h100-nvswitch")},
		"h800":     {Topology: topotest.Own("h800-nvswitch")},
		"a100":     {Topology: filepath.Join(filepath.Dir(topotest.Own("")), "../testdata/skeleton.xml"), Capability: 80, SwitchLinks: 12},
		"cubemesh": {Topology: topotest.Own("v100-cubemesh")},
		"pcie":     {Topology: topotest.Own("a40-pcie")},
	}
}

// NeedKernels skips a test of the library if that was built for host memory only, and so refuses GPUs.
func NeedKernels(t testing.TB) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the simulated driver needs x86-64")
	}
	if kernels.CUDA() == nil {
		t.Skip("needs a build with kernels")
	}
}

// AMDFleet returns the same for AMD, by the processor for which the library needs kernels.
func AMDFleet() map[string]Options {
	return map[string]Options{"gfx90a": {Topology: topotest.Own("mi250")}, "gfx942": {Topology: topotest.Own("mi300x")}}
}

// NeedAMDKernels skips a test of the library if that was built without the kernels for a processor.
func NeedAMDKernels(t testing.TB, target string) {
	if kernels.AMD(target) == nil {
		t.Skipf("needs a build with kernels for %s", target)
	}
}
