package sim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// The engine's numbers for the ends of a transfer that are not GPUs.
const (
	host      = maxGPUs
	nvswitch  = maxGPUs + 1
	endpoints = maxGPUs + 2
)

// ledgerCounts starts the file of engine/ledger.cc: bytes by cause, source and destination.
type ledgerCounts [5][endpoints][endpoints]uint64

// Bytes counts payload, by what made it cross a link.
type Bytes struct {
	// Stored and Loaded are kernels' accesses, other than those in Polled and Signalled.
	Stored, Loaded uint64
	// Polled is relaxed and acquiring loads. How often a word is polled depends on timing.
	Polled uint64
	// Copied is the work of copies and fills.
	Copied uint64
	// Signalled is relaxed and releasing stores of one word, such as flags.
	Signalled uint64
}

func (b Bytes) plus(c Bytes) Bytes {
	return Bytes{b.Stored + c.Stored, b.Loaded + c.Loaded, b.Polled + c.Polled, b.Copied + c.Copied, b.Signalled + c.Signalled}
}

// Traffic returns what each link has carried in the direction of its name, such as
// "nvlink 0000:0f:00.0>nvswitch", for the blocks that have ended in any process. It leaves out idle links.
// Host memory counts as being on the NUMA node of whichever GPU accesses it.
func (m *Machine) Traffic() (map[string]Bytes, error) {
	traffic := map[string]Bytes{}
	ledger, err := os.ReadFile(m.file("ledger"))
	if errors.Is(err, fs.ErrNotExist) {
		return traffic, nil
	}
	if err != nil {
		return nil, err
	}
	var counts ledgerCounts
	if _, err := binary.Decode(ledger, binary.NativeEndian, &counts); err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	for from := range endpoints {
		for to := range endpoints {
			moved := Bytes{counts[0][from][to], counts[1][from][to], counts[2][from][to], counts[3][from][to], counts[4][from][to]}
			if moved == (Bytes{}) {
				continue
			}
			for _, link := range m.hardware.route(from, to) {
				traffic[link] = traffic[link].plus(moved)
			}
		}
	}
	return traffic, nil
}

// ResetTraffic forgets the counts so far. No kernel or copy may be running.
func (m *Machine) ResetTraffic() error {
	ledger, err := os.OpenFile(m.file("ledger"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(binary.Write(ledger, binary.NativeEndian, new(ledgerCounts)), ledger.Close())
}

// route names the links between two endpoints. A copy between GPUs that are not peers goes through the host.
func (h *hardware) route(from, to int) []string {
	switch {
	case from == nvswitch:
		return links("nvlink", "nvswitch", h.gpus[to].BusID.String())
	case to == nvswitch:
		return links("nvlink", h.gpus[from].BusID.String(), "nvswitch")
	case from == host:
		kind, nodes := h.gpus[to].wayFromHost()
		return links(kind, nodes...)
	case to == host:
		kind, nodes := h.gpus[from].wayFromHost()
		return links(kind, reversed(nodes)...)
	}
	a, b := h.gpus[from], h.gpus[to]
	kind := h.pathBetween(a, b)
	switch {
	case kind == overNVLink && h.isAMD():
		return links("xgmi", a.BusID.String(), b.BusID.String())
	case kind == overNVLink && a.hasLinkTo(b):
		return links("nvlink", a.BusID.String(), b.BusID.String())
	case kind == overNVLink:
		return links("nvlink", a.BusID.String(), "nvswitch", b.BusID.String())
	}
	turn := 0
	for kind == overPCIe && a.ancestry[turn+1] == b.ancestry[turn+1] {
		turn++
	}
	route := links("pcie", reversed(a.ancestry[turn:])...)
	if a.ancestry[0] != b.ancestry[0] {
		route = append(route, links("socket", a.ancestry[0], b.ancestry[0])...)
	}
	return append(route, links("pcie", b.ancestry[turn:]...)...)
}

func (g *gpu) wayFromHost() (kind string, nodes []string) {
	if g.GPU.C2C.Count > 0 {
		return "c2c", []string{g.ancestry[0], g.BusID.String()}
	}
	return "pcie", g.ancestry
}

func links(kind string, nodes ...string) []string {
	var names []string
	for i := range len(nodes) - 1 {
		names = append(names, fmt.Sprintf("%s %s>%s", kind, nodes[i], nodes[i+1]))
	}
	return names
}

func reversed(nodes []string) []string {
	nodes = slices.Clone(nodes)
	slices.Reverse(nodes)
	return nodes
}
