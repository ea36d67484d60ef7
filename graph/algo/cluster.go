package algo

import (
	"slices"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// Cluster writes plans for ranks on two or more nodes. Most are first written over the nodes, as if
// each were one rank, and then lifted. The plans share its tables, so one for another root is small.
type Cluster struct {
	*plan.Layout
	// Trees is a double binary tree of the nodes.
	Trees []*Shape
	// RankTree joins the nodes' first ranks as Trees[0] does, with the other ranks below them.
	RankTree *Shape

	ranks []int
}

// NewCluster takes the arguments of plan.NewLayout.
func NewCluster(nodes [][]int, rails int) *Cluster {
	c := &Cluster{Layout: plan.NewLayout(nodes, rails)}
	c.ranks = InOrder(c.Ranks())
	for _, parents := range DoubleBinaryTree(len(nodes)) {
		c.Trees = append(c.Trees, NewShape(parents))
	}
	parents := make([]int, c.Ranks())
	for node, members := range nodes {
		for _, rank := range members {
			parents[rank] = members[0]
		}
		parents[members[0]] = NoParent
		if above := c.Trees[0].parents[node]; above != NoParent {
			parents[members[0]] = nodes[above][0]
		}
	}
	c.RankTree = NewShape(parents)
	return c
}

// Flat returns the generator that runs another over all ranks, whatever their nodes.
func (c *Cluster) Flat(generate Generator) Generator {
	return func(r Request) *plan.Plan {
		r.Order = c.ranks
		return generate(r)
	}
}

// overNodes runs a generator with each node as a rank.
func (c *Cluster) overNodes(generate Generator, r Request) *plan.Plan {
	r.Order, r.Root = c.ranks[:len(c.Nodes)], c.Node(r.Root)
	return generate(r)
}

// build makes a plan of ranks whose longest chain has some hops between nodes and some inside them.
func (c *Cluster) build(r Request, split, hopsBetween, hopsInside int, steps func(me int) []plan.Step) *plan.Plan {
	r.Order = c.ranks
	p := build(r, split, hopsBetween+hopsInside, steps)
	p.Layout, p.InsideHops = c.Layout, hopsInside
	return p
}

// onRail turns a message of a plan over nodes into one between the owners of a rail.
func (c *Cluster) onRail(message plan.Operand, rail int) plan.Operand {
	if message.Space == plan.Switch {
		return toSwitch(rail)
	}
	return plan.Rank(c.Nodes[message.Index][rail])
}

func toSwitch(rail int) plan.Operand { return plan.Operand{Space: plan.Switch, Index: rail} }

// InSwitch is the AllReduce over nodes that the network's switch does.
func InSwitch(r Request) *plan.Plan {
	if r.Kind != coll.AllReduce {
		return nil
	}
	return build(r, 1, 1, func(int) []plan.Step {
		return r.stages(plan.Step{move(plan.In(0), toSwitch(0))}, nil, plan.Step{move(toSwitch(0), plan.Out(0))})
	})
}

// SwitchChain returns the generator of an AllReduce up a chain of each node's ranks to the owner of
// a rail, through the network's switch, and down the chain.
func (c *Cluster) SwitchChain(rail int) Generator {
	return func(r Request) *plan.Plan {
		if r.Kind != coll.AllReduce {
			return nil
		}
		return c.build(r, 1, 1, 2*(c.Largest-1), func(me int) []plan.Step {
			members := c.Members(me)
			chain := slices.Concat(members[rail:], members[:rail])
			at, above := slices.Index(chain, me), toSwitch(rail)
			if at > 0 {
				above = plan.Rank(chain[at-1])
			}
			below := chain[at+1 : min(at+2, len(chain))]
			down := move(above, append(messages(below), plan.Out(0))...)
			if r.Pipelined {
				down.Lag = plan.MaxLag
			}
			return []plan.Step{{reduce(append(messages(below), plan.In(0)), above)}, {down}}
		})
	}
}

// Multicast returns the generator of an AllReduce in which each node's NVSwitch sums a chunk into each
// rank's output, the ranks of each rail run a plan over nodes on theirs, and the NVSwitch spreads the
// results. Every rank must own a rail, and the plan over nodes must not split its buffer.
func (c *Cluster) Multicast(generate Generator) Generator {
	return func(r Request) *plan.Plan {
		if r.Kind != coll.AllReduce || c.Rails != c.Largest || c.Rails < 2 {
			return nil
		}
		between := c.overNodes(generate, r)
		return c.build(r, c.Rails, between.Hops, 2, func(me int) []plan.Step {
			members, rail := c.Members(me), c.Place(me)
			others := slices.Concat(members[rail+1:], members[:rail])
			core, lag := c.inOutput(between.Steps(c.Node(me)), rail)
			offer := each(members, func(owner int) plan.Op {
				return move(plan.In(c.Place(owner)), plan.Operand{Space: plan.Summed, Index: owner})
			})
			spread := move(plan.Out(rail), through(plan.Spread, others)...)
			spread.Lag = lag
			collect := each(others, func(owner int) plan.Op {
				op := move(plan.Operand{Space: plan.Spread, Index: owner}, plan.Out(c.Place(owner)))
				op.Lag = lag
				return op
			})
			return slices.Concat([]plan.Step{offer, {reduce(through(plan.Summed, members), plan.Out(rail))}}, core, []plan.Step{{spread}, collect})
		})
	}
}

// inOutput makes a node's steps work on a rail's chunk of the output, and returns their greatest lag.
func (c *Cluster) inOutput(steps []plan.Step, rail int) (_ []plan.Step, lag int) {
	moved := func(operands []plan.Operand) (result []plan.Operand) {
		for _, o := range operands {
			if o.Space.IsMessage() {
				result = append(result, c.onRail(o, rail))
			} else {
				result = append(result, plan.Out(rail))
			}
		}
		return result
	}
	for _, step := range steps {
		for i := range step {
			op := &step[i]
			op.Src, op.Dst, lag = moved(op.Src), moved(op.Dst), max(lag, op.Lag)
		}
	}
	return steps, lag
}
