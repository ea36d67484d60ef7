package comm

import (
	"slices"

	"tutti/core/coll"
	"tutti/graph/choice"
)

// cutNodeRanks is the size of the nodes into which a machine with too many ranks is cut. Each pair in a
// node has slots, so small ones save memory.
const cutNodeRanks = 4

// formNodes groups the ranks into nodes, within which all pairs share memory.
func (s *creation) formNodes() {
	mesh := s.made.mesh
	var machines [][]int
	indexOf := map[any]int{}
	for rank := range s.ranks {
		i, isKnown := indexOf[mesh.Machine(rank)]
		if !isKnown {
			i, indexOf[mesh.Machine(rank)], machines = len(machines), len(machines), append(machines, nil)
		}
		machines[i] = append(machines[i], rank)
	}
	s.nodes = nil
	for _, ranks := range machines {
		size := len(ranks)
		if s.sharesNoMemory || s.terms.DisableSHM && (s.terms.DisableP2P || !s.terms.IsGPU) {
			size = 1
		} else if size > coll.MaxRanks || size > choice.MaxNodeRanks && len(machines) > 1 {
			size = cutNodeRanks
		}
		s.nodes = slices.AppendSeq(s.nodes, slices.Chunk(ranks, size))
	}
	s.made.nodeRanks = s.nodes[slices.IndexFunc(s.nodes, func(node []int) bool { return slices.Contains(node, s.rank) })]
	s.made.node = mesh.Among(s.made.nodeRanks)
}

func (s *creation) spansNodes() bool { return len(s.nodes) > 1 }

// seat is this rank's place in its node.
func (s *creation) seat() int { return s.made.node.Rank() }
