package search

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"tutti/graph/topo"
	"tutti/graph/topo/xmltree"
)

// The ids of graphs in a file.
const (
	ringID = iota
	treeID
)

// Read takes the ring and tree graphs from NCCL's graph XML, and searches for one that the file lacks.
// GPUs that the communicator does not use are passed over, so that one file serves every subset of
// a machine. An error names the line and the cause.
func Read(source io.Reader, s *topo.System, options Options) (Graphs, error) {
	root, err := xmltree.Read(source, "graphs")
	if err != nil {
		return Graphs{}, err
	}
	r := reader{system: s, options: options, network: options.ports(s) > 0}
	r.Require(root, "version")
	r.Int(root, "version", 1, 1, 1)
	var found [treeID + 1]Graph
	var lines [treeID + 1]int
	for _, e := range root.All("graph") {
		r.Require(e, "id")
		if id := r.Int(e, "id", 0, 0, math.MaxInt32); id <= treeID && r.Err() == nil {
			if lines[id] != 0 {
				r.Failf(e, "graph %d is already on line %d", id, lines[id])
			}
			found[id], lines[id] = r.graph(e, id), e.Line
		}
	}
	if r.Err() != nil {
		return Graphs{}, r.Err()
	}
	for id, pattern := range []Pattern{ringID: Ring, treeID: BalancedTree} {
		if len(found[id].Channels) == 0 {
			found[id] = Find(s, pattern, options)
		}
	}
	return Graphs{Ring: found[ringID], Tree: found[treeID]}, nil
}

type reader struct {
	xmltree.Checker
	system  *topo.System
	options Options
	network bool
}

func (r *reader) graph(e *xmltree.Element, id int) Graph {
	elements := e.All("channel")
	r.Require(e, "pattern", "nchannels")
	if count := r.Int(e, "nchannels", 0, 0, math.MaxInt32); count != len(elements) {
		r.Failf(e, "nchannels is %d, but the graph holds %d", count, len(elements))
	}
	low, high := Ring, Ring
	if id == treeID {
		low, high = BalancedTree, Tree
	}
	pattern := Pattern(r.Int(e, "pattern", int(low), int(low), int(high)))
	speed := r.Float(e, "speedintra")

	var channels []Channel
	asWritten := len(elements) <= r.options.maxChannels()
	for _, element := range elements {
		channel := r.channel(element)
		if r.Err() != nil {
			return Graph{}
		}
		channels = append(channels, channel)
		asWritten = asWritten && len(element.All("gpu")) == len(channel.Ranks)
	}
	g := Rate(r.system, pattern, channels[:min(len(channels), r.options.maxChannels())])
	if asWritten && speed > 0 {
		g.Bandwidth = speed
	}
	return g
}

func (r *reader) channel(e *xmltree.Element) Channel {
	c := Channel{In: topo.Unset, Out: topo.Unset}
	placed := make([]bool, r.system.Ranks())
	for _, gpu := range e.All("gpu") {
		for _, rank := range r.ranks(gpu) {
			if placed[rank] {
				r.Failf(gpu, "rank %d is in the channel twice", rank)
				return c
			}
			c.Ranks, placed[rank] = append(c.Ranks, rank), true
		}
	}
	if rank := slices.Index(placed, false); rank >= 0 {
		r.Failf(e, "rank %d, on the GPU with dev %#x, is missing", rank, r.system.Dev(rank))
	}
	if nets := e.All("net"); r.network && len(nets) == 2 {
		c.In, c.Out = r.port(nets[0]), r.port(nets[1])
	} else if r.network {
		r.Failf(e, "a channel across machines needs 2 <net> elements, not %d", len(nets))
	}
	return c
}

// ranks returns the ranks that a gpu element names: the one in its rank attribute, or else all on its dev.
func (r *reader) ranks(e *xmltree.Element) []int {
	if rank := r.Int(e, "rank", topo.Unset, 0, math.MaxInt32); rank >= r.system.Ranks() {
		return nil
	} else if rank != topo.Unset {
		return []int{rank}
	}
	return ranksOn(r.system, r.dev(e))
}

func ranksOn(s *topo.System, dev int) []int {
	var ranks []int
	for rank := range s.Ranks() {
		if s.Dev(rank) == dev {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (r *reader) port(e *xmltree.Element) int {
	dev := r.dev(e)
	port := slices.IndexFunc(r.system.Nets(), func(n topo.Net) bool { return n.Dev == dev })
	if port < 0 {
		r.Failf(e, "the machine has no port with dev %#x", dev)
	}
	return port
}

func (r *reader) dev(e *xmltree.Element) int {
	r.Require(e, "dev")
	dev, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(e.Text("dev")), "0x"), 16, 63)
	if err != nil {
		r.Failf(e, "dev is %q, not a hexadecimal number", e.Text("dev"))
	}
	return int(dev)
}

// Write writes the graphs as NCCL's graph XML.
func (gs Graphs) Write(w io.Writer, s *topo.System) error {
	root := xmltree.New("graphs").Set("version", 1)
	for id, g := range []Graph{ringID: gs.Ring, treeID: gs.Tree} {
		crossNIC := slices.ContainsFunc(g.Channels, func(c Channel) bool { return c.In != c.Out })
		differ := slices.ContainsFunc(g.Channels, func(c Channel) bool { return !slices.Equal(c.Ranks, g.Channels[0].Ranks) })
		speed := fmt.Sprintf("%.6g", g.Bandwidth)
		e := root.Add("graph").Set("id", id).Set("pattern", int(g.Pattern)).Set("crossnic", crossNIC).
			Set("nchannels", len(g.Channels)).Set("speedintra", speed).Set("speedinter", speed).Set("latencyinter", 0).
			Set("typeintra", g.Type).Set("typeinter", max(g.NetType, topo.PIX)).Set("samechannels", !differ)
		for _, c := range g.Channels {
			writeChannel(e.Add("channel"), s, c)
		}
	}
	return root.Write(w)
}

func writeChannel(e *xmltree.Element, s *topo.System, c Channel) {
	add := func(name string, dev int) *xmltree.Element { return e.Add(name).Set("dev", fmt.Sprintf("%#x", dev)) }
	if c.In != topo.Unset {
		add("net", s.Nets()[c.In].Dev)
	}
	for _, rank := range c.Ranks {
		if gpu := add("gpu", s.Dev(rank)); len(ranksOn(s, s.Dev(rank))) > 1 {
			gpu.Set("rank", rank)
		}
	}
	if c.Out != topo.Unset {
		add("net", s.Nets()[c.Out].Dev)
	}
}
