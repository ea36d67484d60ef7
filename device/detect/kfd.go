package detect

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tutti/graph/topo"
)

// kfdNodes is where AMD's compute driver lists the CPUs and GPUs, and the links between them.
const kfdNodes = "class/kfd/kfd/topology/nodes"

const linkTypeXGMI = 11

// directWeights are those of one xGMI hop: between GPUs, and between partitions of one GPU or of two.
// A route through other GPUs is listed too, with the sum of its hops' weights.
var directWeights = []uint64{15, 13, 41}

// properties reads a directory's list of names and numbers. It is empty for a GPU that a cgroup hides.
func properties(dir string) map[string]uint64 {
	values := map[string]uint64{}
	for line := range strings.Lines(text(dir, "properties")) {
		if words := strings.Fields(line); len(words) == 2 {
			values[words[0]], _ = strconv.ParseUint(words[1], 10, 64)
		}
	}
	return values
}

// readAMDGPUs returns AMD's GPUs. Partitions that share an address count as one.
func (s *sysfs) readAMDGPUs() map[topo.BusID]*topo.GPU {
	gpus, addresses := map[topo.BusID]*topo.GPU{}, map[string]topo.BusID{}
	nodes := entries(s.path(kfdNodes))
	for _, node := range nodes {
		p := properties(s.path(kfdNodes, node))
		location, version := p["location_id"], p["gfx_target_version"]
		id, err := topo.ParseBusID(fmt.Sprintf("%04x:%02x:%02x.%x", p["domain"], location>>8&0xff, location>>3&0x1f, location&7))
		if p["simd_count"] == 0 || err != nil {
			continue
		}
		addresses[node] = id
		gpus[id] = &topo.GPU{
			GCN: fmt.Sprintf("gfx%d%x%x", version/10000, version/100%100, version%100),
			SM:  int(min(p["simd_count"]/max(p["simd_per_cu"], 1), 1<<16)),
		}
	}
	for _, node := range nodes {
		if id, isGPU := addresses[node]; isGPU {
			addLinks(gpus[id], id, s.path(kfdNodes, node, "io_links"), addresses)
		}
	}
	return gpus
}

func addLinks(gpu *topo.GPU, own topo.BusID, dir string, addresses map[string]topo.BusID) {
	const mostLinks = 16
	for _, link := range entries(dir) {
		p := properties(filepath.Join(dir, link))
		target, isGPU := addresses[strconv.FormatUint(p["node_to"], 10)]
		if !isGPU || target == own || p["type"] != linkTypeXGMI || !slices.Contains(directWeights, p["weight"]) {
			continue
		}
		// The least bandwidth is that of one link, and the most that of the bundle.
		count := 1
		if p["min_bandwidth"] != 0 {
			count = int(min(max(p["max_bandwidth"]/p["min_bandwidth"], 1), mostLinks))
		}
		at, isKnown := slices.BinarySearchFunc(gpu.Links, target, func(l topo.GPULink, id topo.BusID) int { return int(l.Target) - int(id) })
		if !isKnown {
			gpu.Links = slices.Insert(gpu.Links, at, topo.GPULink{Target: target, Class: topo.ClassGPU, Count: count})
		}
	}
}
