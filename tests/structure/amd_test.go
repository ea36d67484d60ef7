package structure

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tutti/device/gpu"
	"tutti/device/hip"
)

// hipTwins gives the names that device/hip, or else device/accel, has for those of hip_runtime_api.h.
var hipTwins = map[string]string{
	"hipIpcMemHandle_t": "memoryHandle", "hipPointerAttribute_t": "pointerAttributes",

	"hipErrorInsufficientDriver": "errorInsufficientDriver", "hipErrorNoDevice": "errorNoDevice", "hipErrorInvalidDevice": "errorInvalidDevice",
	"hipErrorPeerAccessAlreadyEnabled": "errorPeerAccessIsEnabled", "hipErrorNotReady": "errorNotReady", "hipErrorStreamCaptureInvalidated": "errorInvalidated",

	"hipDeviceAttributeComputeCapabilityMajor": "attributeMajor", "hipDeviceAttributeComputeCapabilityMinor": "attributeMinor",
	"hipDeviceAttributeMultiprocessorCount": "attributeComputeUnits",

	"hipDeviceMallocDefault": "mallocDefault", "hipDeviceMallocUncached": "mallocUncached", "hipIpcMemLazyEnablePeerAccess": "lazyPeerAccess",
	"hipMemoryTypeUnregistered": "unregistered", "hipMemoryTypeDevice": "onDevice", "hipMemcpyDefault": "inferredDirection",
	"hipHostRegisterPortable": "portable", "hipHostRegisterMapped": "deviceMap",

	"hipStreamNonBlocking": "streamNonBlocking", "hipStreamCaptureModeRelaxed": "relaxed", "hipStreamCaptureStatusActive": "active",
	"hipStreamCaptureStatusInvalidated": "invalidated", "hipEventDisableTiming": "disableTiming",
	"hipUserObjectNoDestructorSync": "noDestructorSync", "hipGraphUserObjectMove": "moveToGraph",
}

// trampolineArguments gives the sizes of the arguments of the entry points that Go holds as plain addresses.
var trampolineArguments = map[string]string{
	"GetDevice": "8", "SetDevice": "4", "IpcOpenMemHandle": "8, 64, 4", "ModuleLaunchKernel": "8, 4, 4, 4, 4, 4, 4, 4, 8, 8, 8",
	"StreamGetCaptureInfo": "8, 8, 8, 8, 8, 8", "StreamWaitEvent": "8, 8, 4", "EventRecord": "8, 8",
}

// hipEntries gives the sizes of each entry point's arguments, by its symbol.
func hipEntries() map[string]string {
	tables, symbol := hip.Tables()
	entries := map[string]string{}
	for _, table := range tables {
		for field := range reflect.TypeOf(table).Fields() {
			var sizes []string
			for i := 0; field.Type.Kind() == reflect.Func && i < field.Type.NumIn(); i++ {
				sizes = append(sizes, fmt.Sprint(min(field.Type.In(i).Size(), 8))) // a string becomes a pointer
			}
			entries[symbol(field.Name)] = cmp.Or(trampolineArguments[field.Name], strings.Join(sizes, ", "))
		}
	}
	return entries
}

func inROCm(t *testing.T, name string) string {
	path := filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("ROCM_PATH has no %s", name)
	}
	return path
}

func TestDeclarationsMatchHIP(t *testing.T) {
	header := inROCm(t, "include/hip/hip_runtime_api.h")
	w := twins{T: t, members: map[string]string{"pointerAttributes.kind": "type", "pointerAttributes.ordinal": "device"}}
	for name, twin := range hipTwins {
		w.pair(name, inVendorOrAccel("device/hip", twin))
	}
	for symbol, sizes := range hipEntries() {
		w.assert(fmt.Sprintf("takes<%s>(%s)", sizes, symbol), 1)
	}
	const file = `#include <utility>
template <size_t... Sizes, class Result, class... Arguments>
constexpr bool takes(Result (*)(Arguments...)) {
  return std::is_same_v<std::index_sequence<Sizes...>, std::index_sequence<sizeof(Arguments)...>>;
}
%s`
	flags := []string{"-D__HIP_PLATFORM_AMD__", "-D__HIP_DISABLE_CPP_FUNCTIONS__", "-I" + filepath.Dir(filepath.Dir(header)), "-include", header}
	if differences := w.compile(file, flags...); differences != "" {
		t.Error(differences)
	}
	if !regexp.MustCompile(`#define hipStreamPerThread \(\(hipStream_t\)2\)`).Match(must(os.ReadFile(header))) {
		t.Error("hipStreamPerThread is not 2")
	}
}

func TestNamesResolveInHIP(t *testing.T) {
	library := must(elf.Open(inROCm(t, "lib/libamdhip64.so")))
	defer library.Close()
	symbols := must(library.DynamicSymbols())
	for name := range hipEntries() {
		if !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF }) {
			t.Errorf("%s is not defined", name)
		}
	}
}

// amdOrdering gives, for gfx90a and for the later chips, the instructions that LLVM's memory model prescribes at system scope.
var amdOrdering = map[string][2]string{
	"LL's load":  {`global_load_dwordx2 .* glc`, `global_load_dwordx2 .* sc0 sc1`},
	"LL's store": {`global_store_dwordx4 .* off\ns_nop 1`, `global_store_dwordx4 .* sc0 sc1\ns_nop 1`},
	"an acquire": {
		`global_load_dwordx2 .* glc\ns_waitcnt vmcnt\(0\).*\nbuffer_invl2\nbuffer_wbinvl1_vol`,
		`global_load_dwordx2 .* sc0 sc1\ns_waitcnt vmcnt\(0\).*\nbuffer_inv sc0 sc1`,
	},
	"a release": {
		`s_waitcnt vmcnt\(0\).*\nbuffer_wbl2\ns_waitcnt vmcnt\(0\).*\nglobal_store_dwordx2 `,
		`s_waitcnt vmcnt\(0\).*\nbuffer_wbl2 sc0 sc1\ns_waitcnt vmcnt\(0\).*\nglobal_store_dwordx2 .* sc0 sc1`,
	},
}

// amdFaults reads a listing without its comments, arithmetic and labels.
func amdFaults(listing string, generation int) (faults []string) {
	for _, kernel := range []gpu.Kernel{gpu.KernelRun, gpu.KernelExchange, gpu.KernelBurst2, gpu.KernelBurst8, gpu.KernelWave, gpu.KernelSwap} {
		_, body, _ := strings.Cut(listing, "\n"+kernel.Name()+":")
		body, _, _ = strings.Cut(body, ".Lfunc_end")
		code := strings.Join(regexp.MustCompile(`\b(global_|flat_|buffer_|s_waitcnt vm|s_barrier|s_nop 1\b)[^;\n]*`).FindAllString(body, -1), "\n")
		for need, patterns := range amdOrdering {
			isNeeded := strings.HasPrefix(need, "LL") || kernel == gpu.KernelRun || kernel == gpu.KernelExchange
			if isNeeded && !regexp.MustCompile(patterns[generation]).MatchString(code) {
				faults = append(faults, fmt.Sprintf("%s lacks %s", kernel.Name(), need))
			}
		}
		// A release waits only for its own wave's stores, so each wave waits for its own before a barrier.
		if drained := regexp.MustCompile(`s_waitcnt vmcnt\(0\).*\ns_barrier`).FindAllString(code, -1); len(drained) != strings.Count(code, "s_barrier") {
			faults = append(faults, kernel.Name()+" has a barrier with stores in flight")
		}
	}
	return faults
}

func TestAMDKernelsOrderAtSystemScope(t *testing.T) {
	paths := must(filepath.Glob(root + "/build/kernels/gfx*.s"))
	if paths == nil {
		t.Skip("there is no build/kernels/gfx*.s, which make leaves where it has a compiler for AMD's GPUs")
	}
	for _, path := range paths {
		listing, generation := string(must(os.ReadFile(path))), 1
		if strings.Contains(path, "gfx90a") {
			generation = 0
		}
		if faults := amdFaults(listing, generation); faults != nil {
			t.Errorf("%s: %q", filepath.Base(path), faults)
		}
		for _, dropped := range []string{"buffer_wbl2", "buffer_inv", "s_waitcnt vmcnt(0) lgkmcnt(0)"} {
			if amdFaults(strings.ReplaceAll(listing, dropped, ""), generation) == nil {
				t.Errorf("%s passes without %s", filepath.Base(path), dropped)
			}
		}
	}
}
