package structure

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// driverTwins gives the names that device/cuda, or else device/accel, has for those of cuda.h.
var driverTwins = map[string]string{
	"CUmemAllocationProp":   "allocationProperties",
	"CUmemAccessDesc":       "accessDescription",
	"CUmulticastObjectProp": "multicastProperties",

	"CUDA_ERROR_STUB_LIBRARY":               "errorStubLibrary",
	"CUDA_ERROR_NO_DEVICE":                  "errorNoDevice",
	"CUDA_ERROR_NOT_READY":                  "errorNotReady",
	"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": "errorInvalidated",

	"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT":                        "attributeMultiprocessors",
	"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR":                    "attributeMajor",
	"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR":                    "attributeMinor",
	"CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED": "attributeFileHandles",
	"CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED":     "attributeRDMAWithVMM",
	"CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED":                         "attributeMulticast",
	"CU_DEVICE_ATTRIBUTE_MPS_ENABLED":                                 "attributeMPSEnabled",
	"CU_FUNC_ATTRIBUTE_PTX_VERSION":                                   "attributePTXVersion",
	"CU_POINTER_ATTRIBUTE_MEMORY_TYPE":                                "attributeMemoryType",
	"CU_POINTER_ATTRIBUTE_IS_MANAGED":                                 "attributeIsManaged",
	"CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL":                             "attributeOrdinal",

	"CU_MEMORYTYPE_DEVICE":                     "onDevice",
	"CU_MEM_ALLOCATION_TYPE_PINNED":            "allocationPinned",
	"CU_MEM_LOCATION_TYPE_DEVICE":              "locationDevice",
	"CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR": "handleFile",
	"CU_MEM_ACCESS_FLAGS_PROT_READWRITE":       "accessReadWrite",
	"CU_MEMHOSTREGISTER_PORTABLE":              "portable",
	"CU_MEMHOSTREGISTER_DEVICEMAP":             "deviceMap",

	"CU_GET_PROC_ADDRESS_LEGACY_STREAM":    "legacyDefaultStream",
	"CU_STREAM_NON_BLOCKING":               "streamNonBlocking",
	"CU_STREAM_CAPTURE_MODE_RELAXED":       "relaxed",
	"CU_STREAM_CAPTURE_STATUS_ACTIVE":      "active",
	"CU_STREAM_CAPTURE_STATUS_INVALIDATED": "invalidated",
	"CU_EVENT_DISABLE_TIMING":              "disableTiming",
	"CU_EVENT_WAIT_EXTERNAL":               "external",
	"CU_USER_OBJECT_NO_DESTRUCTOR_SYNC":    "noDestructorSync",
	"CU_GRAPH_USER_OBJECT_MOVE":            "moveToGraph",
}

var driverMembers = map[string]string{
	"location.kind":                      "type",
	"location.ordinal":                   "id",
	"allocationProperties.kind":          "type",
	"allocationProperties.handleKinds":   "requestedHandleTypes",
	"allocationProperties.isRDMACapable": "allocFlags.gpuDirectRDMACapable",
	"multicastProperties.members":        "numDevices",
	"multicastProperties.bytes":          "size",
	"multicastProperties.handleKinds":    "handleTypes",
}

// trampolineTwins equates cuda.h with the C declarations of the launch trampoline.
var trampolineTwins = map[string]string{
	"sizeof(CUlaunchConfig)":                                "sizeof(launch_config)",
	"offsetof(CUlaunchConfig, blockDimX)":                   "offsetof(launch_config, block)",
	"offsetof(CUlaunchConfig, sharedMemBytes)":              "offsetof(launch_config, shared)",
	"offsetof(CUlaunchConfig, hStream)":                     "offsetof(launch_config, stream)",
	"offsetof(CUlaunchConfig, attrs)":                       "offsetof(launch_config, attributes)",
	"offsetof(CUlaunchConfig, numAttrs)":                    "offsetof(launch_config, count)",
	"sizeof(CUlaunchAttribute)":                             "sizeof(launch_attribute)",
	"offsetof(CUlaunchAttribute, value)":                    "offsetof(launch_attribute, value)",
	"CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION": "programmatic_stream_serialization",
}

func inVendorOrAccel(vendor, name string) string {
	if _, err := evaluate(vendor + " " + name); err != nil {
		return "device/accel " + name
	}
	return vendor + " " + name
}

func findDriverHeader(t *testing.T) string {
	for _, prefix := range []string{root + "/.toolchain/targets/*", os.Getenv("CUDA_HOME"), "/usr/local/cuda"} {
		if found := must(filepath.Glob(prefix + "/include/cuda.h")); len(found) > 0 {
			return must(filepath.Abs(found[0]))
		}
	}
	t.Skip("there is no cuda.h in .toolchain, CUDA_HOME or /usr/local/cuda")
	return ""
}

func TestDriverDeclarationsMatchCUDA(t *testing.T) {
	header, w := findDriverHeader(t), twins{T: t, members: driverMembers}
	for name, twin := range driverTwins {
		w.pair(name, inVendorOrAccel("device/cuda", twin))
	}
	for name, twin := range trampolineTwins {
		w.assert(name, twin)
	}
	declarations := regexp.MustCompile(`(?m)^\s*(typedef|enum) .*;$`).FindAllString(readFile("device/cuda/trampoline_unsafe.go"), -1)
	if differences := w.compile(strings.Join(declarations, "\n")+"\n%s", "-include", header); differences != "" {
		t.Error(differences)
	}
}
