package plan

// Layout says which ranks share a node.
type Layout struct {
	// Nodes lists each node's ranks. The one in place r owns rail r, if there are that many rails.
	Nodes [][]int
	// Rails is from 1 to the size of the smallest node.
	Rails int
	// Smallest and Largest are sizes of nodes.
	Smallest, Largest int

	seats []seat // by rank
}

type seat struct{ node, place int32 }

// NewLayout takes nodes that together hold each rank once, and brings the rails into their range.
func NewLayout(nodes [][]int, rails int) *Layout {
	l, ranks := &Layout{Nodes: nodes, Smallest: len(nodes[0])}, 0
	for _, members := range nodes {
		ranks += len(members)
		l.Smallest, l.Largest = min(l.Smallest, len(members)), max(l.Largest, len(members))
	}
	l.Rails, l.seats = min(max(rails, 1), l.Smallest), make([]seat, ranks)
	for node, members := range nodes {
		for place, rank := range members {
			l.seats[rank] = seat{int32(node), int32(place)}
		}
	}
	return l
}

// Ranks is the number of ranks on all nodes.
func (l *Layout) Ranks() int { return len(l.seats) }

// Node is the index of a rank's node.
func (l *Layout) Node(rank int) int { return int(l.seats[rank].node) }

// Place is a rank's index in its node.
func (l *Layout) Place(rank int) int { return int(l.seats[rank].place) }

// Members lists the ranks of a rank's node.
func (l *Layout) Members(rank int) []int { return l.Nodes[l.Node(rank)] }
