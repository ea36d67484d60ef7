// Package verbs is the transport for InfiniBand and RoCE.
//
// A message is an RDMA write into the peer's slot. Its frame follows on the same queue pair as a send, and so
// completes at the peer only when the message is in memory, whatever way its packets took.
package verbs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tutti/core/config"
	"tutti/core/diag"
	"tutti/graph/topo"
	"tutti/transport"
	"tutti/transport/verbs/ibv"
)

// ErrAbsent means that the machine has no libibverbs, or no active port that the settings allow.
var ErrAbsent = errors.New("no InfiniBand or RoCE port")

// maxPorts is NCCL's limit too. A host may have hundreds of virtual functions.
const maxPorts = 32

type network struct {
	settings config.Verbs
	log      diag.Log
	ports    []*port
}

type port struct {
	transport.Port
	domain *ibv.Domain
	attr   ibv.PortAttr
	// path is the port's directory in sysfs.
	path string
	// gid is chosen at the first connection, since a table may have a thousand entries.
	gid func() (gid, error)
}

// Open returns the ports that are active and that the settings allow. The process opens each card only once.
// trafficClass is the communicator's, and negative if it has none.
func Open(settings config.Verbs, trafficClass int, log diag.Log) (transport.Network, error) {
	if settings.Disable {
		return nil, fmt.Errorf("%w: NCCL_IB_DISABLE is set", ErrAbsent)
	}
	devices, err := ibv.Devices()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAbsent, err)
	}
	n := &network{settings: withClass(settings, trafficClass), log: log}
	for _, device := range devices {
		if err := n.addPorts(device); err != nil {
			log.Warn("NET/IB : %s cannot be used: %v", device.Name, err)
		}
	}
	if len(n.ports) == 0 {
		return nil, fmt.Errorf("%w: of %d cards, none has one that is active and that NCCL_IB_HCA allows", ErrAbsent, len(devices))
	}
	var names []string
	for i, p := range n.ports {
		names = append(names, fmt.Sprintf("[%d]%s/%s", i, p, layerName(p.attr.LinkLayer)))
	}
	log.Info(diag.Init|diag.Net, "NET/IB : Using %s", strings.Join(names, " "))
	return n, nil
}

// withClass fills in what the settings leave to the communicator. As in NCCL, its one number serves as both.
func withClass(settings config.Verbs, trafficClass int) config.Verbs {
	const serviceLevels = 16
	if trafficClass = max(trafficClass, 0); settings.TrafficClass < 0 {
		settings.TrafficClass = trafficClass
	}
	if settings.ServiceLevel < 0 {
		settings.ServiceLevel = trafficClass % serviceLevels
	}
	return settings
}

func (n *network) addPorts(device ibv.Device) error {
	entries, err := os.ReadDir(filepath.Join(device.Path, "ports"))
	for _, entry := range entries {
		number, _ := strconv.Atoi(entry.Name())
		if len(n.ports) == maxPorts || !n.settings.Cards.Allows(device.Name, number) {
			continue
		}
		p := &port{path: filepath.Join(device.Path, "ports", entry.Name())}
		if p.domain, err = device.Open(); err != nil {
			return err
		}
		if p.attr, err = p.domain.Port(number); err != nil {
			return err
		}
		if p.attr.State == ibv.PortActive && layerName(p.attr.LinkLayer) != "" {
			p.describe(device, number, len(n.ports))
			p.gid = sync.OnceValues(func() (gid, error) { return chooseGID(p.readGIDs(), p.attr.LinkLayer, &n.settings) })
			n.ports = append(n.ports, p)
		}
	}
	return err
}

func (p *port) describe(device ibv.Device, number, index int) {
	var gigabits float64
	_, _ = fmt.Sscan(readText(p.path, "rate"), &gigabits)
	p.Net = topo.Net{
		Name: device.Name, Dev: index, Port: number, Megabits: int(1000 * gigabits),
		GUID: "0x" + strings.ReplaceAll(readText(device.Path, "sys_image_guid"), ":", ""),
		GDR:  p.domain.TakesDMABuf || hasPeerMemory(),
	}
	p.TakesDMABuf = p.domain.TakesDMABuf
	p.PCIPath, _ = filepath.EvalSymlinks(filepath.Join(device.Path, "device"))
}

func (p *port) String() string { return fmt.Sprintf("%s:%d", p.Name, p.Net.Port) }

// hasPeerMemory reports whether a kernel module lets ibv_reg_mr take a GPU's addresses.
func hasPeerMemory() bool {
	modules := []string{"module/nvidia_peermem", "kernel/mm/memory_peers/nv_mem", "kernel/mm/memory_peers/nv_mem_nc"}
	return slices.ContainsFunc(modules, func(module string) bool { return readText("/sys", module, "version") != "" })
}

// readText returns nothing for a file that cannot be read.
func readText(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

func layerName(layer uint8) string {
	return map[uint8]string{ibv.LinkLayerInfiniband: "IB", ibv.LinkLayerEthernet: "RoCE"}[layer]
}

func (n *network) Name() string { return "IB" }

func (n *network) Ports() []transport.Port {
	ports := make([]transport.Port, len(n.ports))
	for i, p := range n.ports {
		ports[i] = p.Port
	}
	return ports
}

// Close has nothing to free: the cards belong to the process, and all else to the links.
func (n *network) Close() {}
