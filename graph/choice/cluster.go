package choice

import (
	"slices"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/graph/algo"
	"tutti/graph/plan"
	"tutti/graph/topo"
	"tutti/transport/fifo"
)

// Summary is what the choice across nodes needs to know of one node. It is comparable, and fit for JSON.
type Summary struct {
	// Profile is the name of the node's.
	Profile string
	// Lanes is what its links call for, and Bandwidth the bytes a microsecond that each rank sends when
	// all send to all. Both are 0 for one rank.
	Lanes     int
	Bandwidth float64
	// LL128 is set if all pairs keep its lines whole, and Multicast if the node is wired for it.
	LL128, Multicast bool
}

// Summary describes a machine of one node.
func (m *Machine) Summary() Summary {
	s := Summary{Profile: m.Profile.Name, Multicast: m.IsWiredForMulticast()}
	s.LL128 = m.System != nil && !m.anyPair(func(p topo.Peer) bool { return !p.LL128 })
	if m.Ranks() == 1 {
		return s
	}
	sharers := m.Ranks() / len(slices.Compact(slices.Sorted(slices.Values(m.memories))))
	s.Lanes, s.Bandwidth = m.Lanes, m.Profile.MemoryBandwidth/float64(2*sharers)
	allPairs := algo.OneShot(algo.Request{Kind: coll.AlltoAll, Order: algo.InOrder(m.Ranks())})
	for link, chunks := range m.loadOf([]*plan.Plan{allPairs}).links[0] {
		if chunks > 0 {
			s.Bandwidth = min(s.Bandwidth, 1e3*m.System.Links()[link].Bandwidth*float64(m.Ranks()-1)/chunks)
		}
	}
	return s
}

// MaxNodeRanks is the size of the largest node of a Cluster.
const MaxNodeRanks = 16

// Cluster is a communicator on two or more nodes. A node is ranks of which all pairs share memory.
type Cluster struct {
	// Nodes lists each node's ranks, those that own a rail first.
	Nodes [][]int
	// Rails is the number of ranks in each node that use the network side by side: from 1 to the size of the smallest node.
	Rails int
	// Inside holds the nodes' distinct summaries, in any order. There is at least one.
	Inside  []Summary
	Network Network
	// HasSwitch is set if the network reduces along each rail, with the operators that SwitchReduces
	// gives for each type. An entry for Avg or PreMulSum says that it can sum the type.
	HasSwitch     bool
	SwitchReduces [coll.Types][coll.Ops]bool
}

// cluster is a Cluster with what follows from it.
type cluster struct {
	Cluster
	plans *algo.Cluster
	// worst has the least that all nodes offer, and the most lanes that one calls for.
	worst Summary
}

// Across returns the machine of ranks on several nodes. It has no System.
func Across(description Cluster) *Machine {
	c := &cluster{Cluster: description, plans: algo.NewCluster(description.Nodes, description.Rails), worst: Summary{LL128: true, Multicast: true}}
	for _, s := range c.Inside {
		if c.worst.Bandwidth == 0 || s.Bandwidth > 0 && s.Bandwidth < c.worst.Bandwidth {
			c.worst.Bandwidth = s.Bandwidth
		}
		c.worst.Lanes = max(c.worst.Lanes, s.Lanes)
		c.worst.LL128, c.worst.Multicast = c.worst.LL128 && s.LL128, c.worst.Multicast && s.Multicast
	}
	c.worst.Multicast = c.worst.Multicast && c.plans.Rails == c.plans.Largest
	m := &Machine{cluster: c, Lanes: min(max(c.worst.Lanes, networkLanes), maxNetworkLanes)}
	if m.Ranks() <= fewRanks {
		m.Lanes = max(m.Lanes, 2*networkLanes)
	}
	// The last of these that a node has is the slowest.
	for _, profile := range []*Profile{SharedGPU, NVLink, PCIe, Turns, Host} {
		if slices.ContainsFunc(c.Inside, func(s Summary) bool { return s.Profile == profile.Name }) {
			m.Profile = profile
		}
	}
	if m.Profile == Host {
		m.Lanes = 1
	}
	return m
}

// Nodes is the number of nodes.
func (m *Machine) Nodes() int {
	if m.cluster == nil {
		return 1
	}
	return len(m.cluster.Nodes)
}

// switchServes reports whether the switch gives a call's result, though it neither scales nor divides.
func (c *cluster) switchServes(call Call) bool {
	switch {
	case !c.SwitchReduces[call.Type][call.Op], call.Op == coll.Avg && !call.Type.IsFloat():
		return false
	case call.Op == coll.Avg, call.Op == coll.PreMulSum:
		// Only a reduction inside the node scales its inputs.
		return c.plans.Smallest > 1
	}
	return true
}

// lanesToAll is the lanes of a link where a rank may have one to every other rank.
func (c *Chooser) lanesToAll(forSmallJob int) int {
	switch ranks := c.machine.Ranks(); {
	case ranks <= smallJobRanks:
		return config.TighterLimit(c.geometry.Lanes, forSmallJob)
	case ranks <= mediumJobRanks:
		return min(c.geometry.Lanes, 2)
	}
	return 1
}

// RemoteTransferLanes is the most lanes that a send to another node takes.
func (c *Chooser) RemoteTransferLanes() int { return c.lanesToAll(networkLanes) }

func (c *Chooser) remoteTransfer(bytes uint64) Cut {
	return cutUp(bytes, fifo.Simple, c.RemoteTransferLanes(), minRemoteSliceBytes, c.geometry.SlotBytes[fifo.Exchange.With(fifo.Simple)])
}
