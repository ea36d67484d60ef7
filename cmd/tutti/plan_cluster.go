package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"tutti/core/coll"
	"tutti/graph/algo"
	"tutti/graph/choice"
	"tutti/graph/plan"
)

type networkKind uint8

const (
	tcp networkKind = iota
	rdma
	networkKinds
)

func (n networkKind) String() string { return [...]string{"tcp", "rdma"}[n] }

// clusterFlags describes the network between copies of a machine.
type clusterFlags struct {
	nodes, rails int
	network      networkKind
	hasSwitch    bool
}

func (f *clusterFlags) addTo(command *cobra.Command) {
	set := command.Flags()
	set.IntVar(&f.nodes, "nodes", 1, "`number` of copies of the machine")
	addEnum(command, "network", &f.network, networkKinds)
	set.IntVar(&f.rails, "rails", 0, "`number` of a node's ranks that have a NIC of their own (default all with rdma, 1 with tcp)")
	set.BoolVar(&f.hasSwitch, "collnet", false, "the network's switch can reduce")
}

// copiesOf returns the machine of all nodes.
func (f *clusterFlags) copiesOf(node *choice.Machine) (*choice.Machine, error) {
	size := node.Ranks()
	switch {
	case f.nodes == 1:
		return node, nil
	case f.nodes < 1 || f.nodes > plan.MaxRanks/size:
		return nil, fmt.Errorf("--nodes: a job has 1 to %d nodes of %s, not %d", plan.MaxRanks/size, counted(size, "rank"), f.nodes)
	case size > choice.MaxNodeRanks:
		return nil, fmt.Errorf("--nodes: each of several nodes has at most %d ranks, not %d", choice.MaxNodeRanks, size)
	case f.rails < 0 || f.rails > size:
		return nil, fmt.Errorf("--rails: a node of %s cannot have %d", counted(size, "rank"), f.rails)
	}
	cluster := choice.Cluster{
		Nodes: slices.Collect(slices.Chunk(algo.InOrder(f.nodes*size), size)), Inside: []choice.Summary{node.Summary()},
		Rails: cmp.Or(f.rails, size), Network: choice.RDMA, HasSwitch: f.hasSwitch,
	}
	if f.network == tcp {
		cluster.Rails, cluster.Network = cmp.Or(f.rails, 1), choice.TCP
	}
	for datatype := range coll.Types {
		for op := range coll.Ops {
			cluster.SwitchReduces[datatype][op] = true
		}
	}
	return choice.Across(cluster), nil
}
