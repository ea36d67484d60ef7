package sim

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"

	"tutti/device/detect"
	"tutti/graph/topo"
	"tutti/tests/sim/cu"
)

// checkTraffic compares what kernels have moved, with each GPU's number in place of its bus id.
func checkTraffic(t *testing.T, m *Machine, want map[string]Bytes) {
	t.Helper()
	traffic, err := m.Traffic()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]Bytes{}
	for link, bytes := range traffic {
		for i, g := range m.hardware.gpus {
			link = strings.ReplaceAll(link, g.BusID.String(), fmt.Sprint(i))
		}
		if bytes.Copied = 0; bytes != (Bytes{}) {
			got[link] = bytes
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the traffic is\n%v, want\n%v", got, want)
	}
}

func TestTrafficIsSummedOverProcessesAlongEachRoute(t *testing.T) {
	for name, c := range map[string]struct {
		file  string
		peer  int
		route []string
	}{
		"switch":      {nvswitchFile, 5, []string{"nvlink 0>nvswitch", "nvlink nvswitch>5"}},
		"mesh":        {cubeMeshFile, 3, []string{"nvlink 0>3"}},
		"one bridge":  {pcieFile, 1, []string{"pcie 0>0000:10:00.0", "pcie 0000:10:00.0>1"}},
		"two sockets": {pcieFile, 4, []string{"pcie 0>0000:10:00.0", "pcie 0000:10:00.0>cpu0", "socket cpu0>cpu1", "pcie cpu1>0000:70:00.0", "pcie 0000:70:00.0>4"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := passes(t, Options{Topology: c.file}, func(g gpus) {
				theirs, mine := g.zeroed(c.peer, 0), g.zeroed(0, c.peer)
				g.run("store", arguments{data: theirs})
				g.Use(c.peer)
				g.run("load", arguments{data: mine, result: theirs})
			})
			succeed(t, process(t, m, "only"))
			want := map[string]Bytes{}
			for _, link := range c.route {
				want[link] = Bytes{Stored: 2 * blockBytes, Loaded: 2 * blockBytes}
			}
			checkTraffic(t, m, want)
			if err := m.ResetTraffic(); err != nil {
				t.Fatal(err)
			}
			checkTraffic(t, m, nil)
		})
	}
}

func TestTrafficToTheHost(t *testing.T) {
	m := passes(t, twoOnPCIe, func(g gpus) {
		g.run("store", arguments{data: uintptr(g.Word())})
		g.Read(g.zeroed(0), 25)
	})
	traffic, err := m.Traffic()
	both := Bytes{Stored: blockBytes, Copied: 100}
	if want := map[string]Bytes{"pcie 0000:12:00.0>0000:10:00.0": both, "pcie 0000:10:00.0>cpu0": both}; err != nil || !maps.Equal(traffic, want) {
		t.Errorf("the traffic is %v (%v), want %v", traffic, err, want)
	}
}

func TestCubeMeshLacksSomePeersAndMulticast(t *testing.T) {
	passes(t, Options{Topology: cubeMeshFile}, func(g gpus) {
		var peers []int
		for other := range 8 {
			if g.Get("cuDeviceCanAccessPeer", 0, other) == 1 {
				peers = append(peers, other)
			}
		}
		cu.Equal(t, "the peers of GPU 0", fmt.Sprint(peers), "[1 2 3 4]")
		g.Expect(cu.InvalidDevice, "cuMemSetAccess", g.Map(g.Create(5)), cu.Granularity, cu.ReadWrite(0), 1)
		g.Expect(cu.NotSupported, "cuMulticastCreate", new(uintptr), &multicastProperties{gpus: 2, bytes: cu.Granularity})
	})
}

func busIDOf(g gpus, ordinal int) string {
	text := make([]byte, 16)
	g.Do("cuDeviceGetPCIBusId", &text[0], len(text), ordinal)
	return unix.ByteSliceToString(text)
}

func TestVisibleDevices(t *testing.T) {
	passes(t, Options{Topology: pcieFile}, func(g gpus) {
		cu.Equal(t, "the count", g.Get("cuDeviceGetCount"), 2)
		cu.Equal(t, "the bus ids", busIDOf(g, 0)+" "+busIDOf(g, 1), "0000:43:00.0 0000:13:00.0")
	}, "CUDA_VISIBLE_DEVICES=3,GPU-00000001,9,0")
}

func TestMIGInstancesShareABusID(t *testing.T) {
	play(t, "instance", func(g gpus) {
		cu.Equal(t, "the count", g.Get("cuDeviceGetCount"), 1)
		var uuid [16]byte
		g.Do("cuDeviceGetUuid", &uuid, 0)
		own := fmt.Sprintf("MIG-%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])
		cu.Equal(t, "the UUID", own, os.Getenv("CUDA_VISIBLE_DEVICES"))
		listed := detect.New(os.Getenv("TUTTI_SYSFS")).GPUs()
		if len(listed) != 2 || listed[0].BusID != listed[1].BusID || (listed[0].UUID == own) == (listed[1].UUID == own) {
			t.Fatalf("NVML lists %v", listed)
		}
		cu.Equal(t, "the bus id", strings.ToLower(busIDOf(g, 0)), listed[0].BusID.String())
	})
	m := plantedMachine(t, Options{Topology: nvswitchFile, GPUs: 1, MIGInstances: 2})
	for _, uuid := range m.UUIDs() {
		succeed(t, process(t, m, "instance", "CUDA_VISIBLE_DEVICES="+uuid))
	}
	cu.Equal(t, "the path between instances", m.hardware.pathBetween(m.hardware.gpus[0], m.hardware.gpus[1]), noPath)
}

func TestPeerStatus(t *testing.T) {
	passes(t, Options{Topology: cubeMeshFile}, func(gpus) {
		cu.Equal(t, "the result of Init", nvml.Init(), nvml.SUCCESS)
		first, _ := nvml.DeviceGetHandleByIndex(0)
		for index, want := range map[int]nvml.GpuP2PStatus{4: nvml.P2P_STATUS_OK, 5: nvml.P2P_STATUS_NOT_SUPPORTED} {
			other, _ := nvml.DeviceGetHandleByIndex(index)
			status, _ := first.GetP2PStatus(other, nvml.P2P_CAPS_INDEX_WRITE)
			cu.Equal(t, fmt.Sprint("the status with GPU ", index), status, want)
		}
	})
}

// outline gives what the links of a machine's GPUs depend on.
func outline(m *topo.Machine) []string {
	var lines []string
	for cpu, p := range m.Walk() {
		if p.GPU != nil {
			lines = append(lines, fmt.Sprintln(ancestryOf(m, p.BusID), p.Bandwidth(), p.GPU.SM, p.GPU.Links, cpu.Affinity))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestDetectionFindsTheMachineOfTheFile(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/data/topo/*.xml")
	files = slices.DeleteFunc(files, func(file string) bool { return strings.HasPrefix(filepath.Base(file), "amd-") })
	for _, file := range append(files, nvswitchFile, cubeMeshFile, pcieFile) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			options := Options{Topology: file}
			if strings.Contains(file, "p4d") {
				options.SwitchLinks = 12
			}
			passes(t, options, func(gpus) {
				detector := detect.New(os.Getenv("TUTTI_SYSFS"))
				found, err := detector.Describe(detector.GPUs(), detect.Options{Thorough: true})
				if err != nil {
					t.Fatal(err)
				}
				h, err := newHardware(options, "")
				if err != nil {
					t.Fatal(err)
				}
				cu.Equal(t, "the machine", strings.Join(outline(found), ""), strings.Join(outline(h.machine), ""))
			})
		})
	}
}

func TestBadOptions(t *testing.T) {
	for cause, options := range map[string]Options{
		"no such file":       {Topology: "absent.xml"},
		"cannot simulate 9":  {Topology: pcieFile, GPUs: 9},
		"cannot drop writes": {Topology: pcieFile, DropWrites: [][2]int{{0, 8}}},
	} {
		if _, err := New(t.TempDir(), "", options); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want an error with %q, got %v", cause, err)
		}
	}
}
