package detect

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"tutti/graph/topo"
)

// driver asks NVML, which it loads at first use and never unloads. Any call may fail, or be
// absent from an older driver (see forward.c); the answer is then left unknown.
type driver struct {
	library nvml.Interface
	ready   func() bool
	gpus    map[topo.BusID]*topo.GPU
}

func newDriver(path string) *driver {
	library := nvml.New(nvml.WithLibraryPath(path))
	return &driver{
		library: library,
		ready:   sync.OnceValue(func() bool { return library.Init() == nvml.SUCCESS }),
		gpus:    map[topo.BusID]*topo.GPU{},
	}
}

// handle returns the GPU at an address, or nil.
func (d *driver) handle(id topo.BusID) nvml.Device {
	if !d.ready() {
		return nil
	}
	handle, result := d.library.DeviceGetHandleByPciBusId(id.String())
	if result != nvml.SUCCESS {
		return nil
	}
	return handle
}

// gpu returns what NVML knows of the GPU at an address, or nil. The result must not be changed.
func (d *driver) gpu(id topo.BusID) *topo.GPU {
	if g := d.gpus[id]; g != nil {
		return g
	}
	handle := d.handle(id)
	if handle == nil {
		return nil
	}
	g := topo.NewGPU()
	g.SM, g.MIG, g.Links, g.C2C = capability(handle), inMIGMode(handle), nvlinks(handle), chipLink(handle)
	if index, result := handle.GetIndex(); result == nvml.SUCCESS {
		g.Dev = index
	}
	d.gpus[id] = g
	return g
}

// devices returns every MIG instance, and every GPU that has none.
func (d *driver) devices() []topo.Device {
	if !d.ready() {
		return nil
	}
	var devices []topo.Device
	count, _ := d.library.DeviceGetCount()
	for index := range count {
		handle, result := d.library.DeviceGetHandleByIndex(index)
		if result != nvml.SUCCESS {
			continue
		}
		id := busID(handle.GetPciInfo())
		if id == topo.HiddenBusID {
			continue
		}
		for _, instance := range instances(handle) {
			uuid, _ := instance.GetUUID()
			devices = append(devices, topo.Device{BusID: id, UUID: uuid, SM: capability(handle), Ordinal: len(devices)})
		}
	}
	return devices
}

// instances returns a GPU's MIG instances, or else the GPU itself.
func instances(gpu nvml.Device) []nvml.Device {
	var found []nvml.Device
	if inMIGMode(gpu) {
		slots, _ := gpu.GetMaxMigDeviceCount()
		for slot := range slots {
			if instance, result := gpu.GetMigDeviceHandleByIndex(slot); result == nvml.SUCCESS {
				found = append(found, instance)
			}
		}
	}
	if len(found) == 0 {
		return []nvml.Device{gpu}
	}
	return found
}

func capability(gpu nvml.Device) int {
	major, minor, _ := gpu.GetCudaComputeCapability()
	return major*10 + minor
}

func inMIGMode(gpu nvml.Device) bool {
	current, _, result := gpu.GetMigMode()
	return result == nvml.SUCCESS && current == nvml.DEVICE_MIG_ENABLE
}

func busID(info nvml.PciInfo, result nvml.Return) topo.BusID {
	var address []byte
	for _, c := range info.BusId {
		if c == 0 {
			break
		}
		address = append(address, byte(c))
	}
	id, err := topo.ParseBusID(string(address))
	if result != nvml.SUCCESS || err != nil {
		return topo.HiddenBusID
	}
	return id
}

// nvlinks returns the links that are up and carry peer traffic, bundled by their far end.
func nvlinks(gpu nvml.Device) []topo.GPULink {
	classes := map[nvml.IntNvLinkDeviceType]string{
		nvml.NVLINK_DEVICE_TYPE_GPU:    topo.ClassGPU,
		nvml.NVLINK_DEVICE_TYPE_IBMNPU: topo.ClassNVLinkCPU,
		nvml.NVLINK_DEVICE_TYPE_SWITCH: topo.ClassNVSwitch,
	}
	var bundles []topo.GPULink
	for link := range nvml.NVLINK_MAX_LINKS {
		carriesPeers, result := gpu.GetNvLinkCapability(link, nvml.NVLINK_CAP_P2P_SUPPORTED)
		if result != nvml.SUCCESS || carriesPeers == 0 || !linkIsUp(gpu, link) {
			continue
		}
		info, located := gpu.GetNvLinkRemotePciInfo(link)
		bundle := topo.GPULink{Target: busID(info, located), Count: 1}
		if i := slices.IndexFunc(bundles, func(b topo.GPULink) bool { return b.Target == bundle.Target }); i >= 0 {
			bundles[i].Count++
			continue
		}
		if kind, result := gpu.GetNvLinkRemoteDeviceType(link); result == nvml.SUCCESS {
			bundle.Class = classes[kind]
		}
		if located == nvml.SUCCESS || bundle.Class == topo.ClassNVSwitch {
			bundles = append(bundles, bundle)
		}
	}
	return bundles
}

// linkIsUp asks for the field that Hopper's drivers brought in, and then in the older way.
func linkIsUp(gpu nvml.Device, link int) bool {
	if state, known := field(gpu, nvml.FI_DEV_NVLINK_GET_STATE, link); known {
		return state == nvml.NVLINK_STATE_ACTIVE || state == nvml.NVLINK_STATE_SLEEP
	}
	state, result := gpu.GetNvLinkState(link)
	return result == nvml.SUCCESS && state == nvml.FEATURE_ENABLED
}

func chipLink(gpu nvml.Device) topo.ChipLink {
	var bundle topo.ChipLink
	count, _ := field(gpu, nvml.FI_DEV_C2C_LINK_COUNT, 0)
	for link := range count {
		status, _ := field(gpu, nvml.FI_DEV_C2C_LINK_GET_STATUS, link)
		if megabytes, known := field(gpu, nvml.FI_DEV_C2C_LINK_GET_MAX_BW, link); known && status == 1 {
			bundle = topo.ChipLink{Count: bundle.Count + 1, Megabytes: megabytes}
		}
	}
	return bundle
}

// field returns a field whose value is an unsigned int, or 0 and false.
func field(gpu nvml.Device, id uint32, link int) (int, bool) {
	values := []nvml.FieldValue{{FieldId: id, ScopeId: uint32(link)}}
	if gpu.GetFieldValues(values) != nvml.SUCCESS || nvml.Return(values[0].NvmlReturn) != nvml.SUCCESS {
		return 0, false
	}
	return int(binary.NativeEndian.Uint32(values[0].Value[:])), true
}
