package detect

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tutti/graph/topo"
)

// maxPorts keeps a host with hundreds of virtual functions within what a description may hold.
const maxPorts = 64

type port struct {
	topo.Net
	busID topo.BusID
	onBus bool
}

func newPort(dir string) port {
	p := port{Name: filepath.Base(dir), Dev: topo.Unset}
	if above := ancestry(dir); len(above) > 0 {
		p.busID, p.onBus = above[len(above)-1], true
	}
	return p
}

// readPorts returns the RDMA ports that are active, then the other cards' interfaces that are up.
// An interface without a card counts only if there is nothing else, as in a container.
func (s *sysfs) readPorts() []port {
	var ports []port
	for _, name := range entries(s.path("class/infiniband")) {
		ports = append(ports, rdmaPorts(s.path("class/infiniband", name))...)
	}
	rdma := ports
	var virtual []port
	for _, name := range entries(s.path("class/net")) {
		dir := s.path("class/net", name)
		p := newPort(dir)
		hasRDMA := p.onBus && slices.ContainsFunc(rdma, func(other port) bool { return other.onBus && other.busID == p.busID })
		if hasRDMA || (!p.onBus && len(ports)+len(virtual) > 0) || text(dir, "operstate") != "up" {
			continue
		}
		if p.Megabits = max(0, number(dir, "speed", 0)); p.onBus {
			ports = append(ports, p)
		} else {
			virtual = append(virtual, p)
		}
	}
	if len(ports) == 0 {
		return virtual
	}
	return ports[:min(len(ports), maxPorts)]
}

func rdmaPorts(card string) []port {
	var ports []port
	for _, name := range entries(filepath.Join(card, "ports")) {
		dir := filepath.Join(card, "ports", name)
		if !strings.HasSuffix(text(dir, "state"), ": ACTIVE") {
			continue
		}
		p := newPort(card)
		p.GDR = true
		p.Port, _ = strconv.Atoi(name)
		var gigabits float64
		if _, err := fmt.Sscanf(text(dir, "rate"), "%f Gb/sec", &gigabits); err == nil {
			p.Megabits = int(gigabits * 1000)
		}
		if guid := text(card, "sys_image_guid"); guid != "" {
			p.GUID = "0x" + strings.ReplaceAll(guid, ":", "")
		}
		ports = append(ports, p)
	}
	return ports
}
