package topo

import (
	"cmp"
	"container/heap"
	"slices"
)

// Path is a way from one place to another. Its Links must not be changed.
type Path struct {
	Type PathType
	// Bandwidth is that of the narrowest link, divided by Overhead.
	Bandwidth float64
	// Overhead is the load on each link for a byte of data: 1.2 between GPUs through one Intel CPU, else 1.
	Overhead float64
	// Links are indexes into System.Links, in the order of travel.
	Links []int
}

func noPath() Path { return Path{Type: DIS, Overhead: 1} }

// pathOver returns the path that takes the given links.
func (f *fabric) pathOver(links ...int) Path {
	p := Path{Type: LOC, Bandwidth: LocalBandwidth, Overhead: 1, Links: links}
	if len(links) == 0 {
		return p
	}
	first, last := f.links[links[0]], f.links[links[len(links)-1]]
	for _, i := range links {
		p.Type, p.Bandwidth = max(p.Type, f.links[i].hop), min(p.Bandwidth, f.links[i].Bandwidth)
	}
	betweenGPUs := first.from.kind == gpuNode && last.to.kind == gpuNode
	switch {
	case p.Type != PHB:
	case betweenGPUs && first.from.host.cpu.madeBy(VendorIntel):
		p.Overhead, p.Bandwidth = intelOverhead, p.Bandwidth/intelOverhead
	case !betweenGPUs && (first.Kind == ChipToChip || last.Kind == ChipToChip):
		p.Type = P2C
	}
	return p
}

// through returns the best path that stops at each of the nodes in turn.
func (s *System) through(stops ...*node) Path {
	var links []int
	for i, to := range stops[1:] {
		start := len(links)
		for from := stops[i]; to != from; {
			link := s.arrivals[from.index][to.index]
			if link == Unset {
				return noPath()
			}
			links, to = append(links, link), s.links[link].from
		}
		slices.Reverse(links[start:])
	}
	return s.pathOver(links...)
}

// arrivalsFrom returns, for each node, the last link of the best path to it, or Unset. Best means of
// the better type, then wider, then shorter. No path leads through a GPU: that takes a relay.
func (f *fabric) arrivalsFrom(source *node) []int {
	arrivals := slices.Repeat([]int{Unset}, len(f.nodes))
	settled := make([]bool, len(f.nodes))
	queue := &frontier{{at: source, link: Unset, bandwidth: LocalBandwidth}}
	for queue.Len() > 0 {
		r, _ := heap.Pop(queue).(reach)
		if settled[r.at.index] {
			continue
		}
		settled[r.at.index], arrivals[r.at.index] = true, r.link
		if r.at.kind == gpuNode && r.at != source {
			continue
		}
		for _, i := range r.at.links {
			if link := &f.links[i]; !settled[link.to.index] {
				heap.Push(queue, reach{link.to, i, max(r.worst, link.hop), min(r.bandwidth, link.Bandwidth), r.hops + 1})
			}
		}
	}
	return arrivals
}

// reach is a path under construction.
type reach struct {
	at        *node
	link      int
	worst     PathType
	bandwidth float64
	hops      int
}

// frontier is a heap with the best reach on top.
type frontier []reach

func (q frontier) Len() int      { return len(q) }
func (q frontier) Swap(i, j int) { q[i], q[j] = q[j], q[i] }

func (q frontier) Less(i, j int) bool {
	a, b := q[i], q[j]
	return cmp.Or(cmp.Compare(a.worst, b.worst), cmp.Compare(b.bandwidth, a.bandwidth), a.hops-b.hops, a.link-b.link) < 0
}

func (q *frontier) Push(x any) {
	r, _ := x.(reach)
	*q = append(*q, r)
}

func (q *frontier) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
