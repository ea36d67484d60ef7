package choice

import (
	"slices"

	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// demand is what an algorithm across nodes asks of its busiest ranks for one slice. Traffic is in
// slices, and is a mean over the plans.
type demand struct {
	traffic
	// inside is what a rank sends or receives within its node, whichever is more, and outside the same
	// for the network. messages is both ways on the network.
	inside, outside, messages float64
	steps, ops, lag           int
	// networkSteps have a message on the network. In waits of them, a rank has sent since it last received.
	networkSteps, waits int
	// fan is the most messages that one step puts on the network.
	fan float64
}

// demandOf looks at a few ranks, the same on every rank. It stops early in a long plan, where all are alike.
func (c *cluster) demandOf(plans []*plan.Plan) *demand {
	const enoughOps = 4096
	most, seen := &demand{}, 0
	for _, rank := range c.samples(plans[0]) {
		var d demand
		for _, p := range plans {
			d.add(c.plans.Layout, rank, p.Steps(rank), len(plans))
		}
		most.traffic = traffic{max(most.local, d.local), max(most.linked, d.linked)}
		most.inside, most.outside, most.messages = max(most.inside, d.inside), max(most.outside, d.outside), max(most.messages, d.messages)
		most.keepLongest(d)
		if seen += d.ops; seen > enoughOps {
			break
		}
	}
	return most
}

// samples returns the first ranks of the root's node, of the largest, and of those that trees and
// halving treat differently, and then the root.
func (c *cluster) samples(p *plan.Plan) (ranks []int) {
	largest := slices.IndexFunc(c.Nodes, func(members []int) bool { return len(members) == c.plans.Largest })
	nodes := []int{largest, 0, 1, 2, 3, len(c.Nodes) - 1}
	if p.Kind.Rooted() {
		nodes = slices.Insert(nodes, 0, c.plans.Node(p.Root))
	}
	for _, node := range nodes {
		if rank := c.Nodes[node%len(c.Nodes)][0]; !slices.Contains(ranks, rank) {
			ranks = append(ranks, rank)
		}
	}
	return append(ranks, p.Root)
}

func (d *demand) keepLongest(e demand) {
	d.steps, d.ops, d.lag = max(d.steps, e.steps), max(d.ops, e.ops), max(d.lag, e.lag)
	d.networkSteps, d.waits, d.fan = max(d.networkSteps, e.networkSteps), max(d.waits, e.waits), max(d.fan, e.fan)
}

// add counts a rank's steps in one of a number of plans.
func (d *demand) add(layout *plan.Layout, rank int, steps []plan.Step, plans int) {
	one, hasSent := demand{steps: len(steps)}, false
	var inside, outside [2]float64 // received, and sent
	for _, step := range steps {
		before := outside
		for _, op := range step {
			one.ops, one.lag = one.ops+1, max(one.lag, op.Lag)
			for side, operands := range [2][]plan.Operand{op.Src, op.Dst} {
				d.traffic.add(operands, plans)
				for i, o := range operands {
					switch {
					case o.Space == plan.Switch, o.Space == plan.Peer && layout.Node(o.Index) != layout.Node(rank):
						outside[side]++
					case o.Space.IsMessage() && isAccess(operands, i):
						inside[side]++
					}
				}
			}
		}
		if one.fan = max(one.fan, outside[1]-before[1]); outside != before {
			one.networkSteps++
		}
		if outside[0] > before[0] && hasSent {
			one.waits, hasSent = one.waits+1, false
		}
		hasSent = hasSent || outside[1] > before[1]
	}
	d.keepLongest(one)
	d.inside += max(inside[0], inside[1]) / float64(plans)
	d.outside += max(outside[0], outside[1]) / float64(plans)
	d.messages += (outside[0] + outside[1]) / float64(plans)
}

// RailBytes returns the bytes that an option across nodes puts on the busiest rail, in the busier direction.
func (o Option) RailBytes() float64 {
	return o.demand.outside * float64(o.ChunkBytes) * o.Protocol.WireFactor() * max(float64(len(o.Plans))/float64(o.Lanes), 1)
}

// timeAcross predicts a call's microseconds: the way of the first slice, the other lanes' first
// slices behind it, and then a tick of the slowest resource for each further slice.
func (m *Machine) timeAcross(o Option) float64 {
	c, d, p := m.cluster, o.demand, o.Plans[0]
	costs, simple := m.Profile.Protocols[o.Protocol], m.Profile.Protocols[fifo.Simple]
	slice := min(float64(o.SliceBytes), float64(o.ChunkBytes)/float64(o.Lanes)/float64(o.Ticks))
	onWire := slice * o.Protocol.WireFactor()

	onNetwork, onProxy, onInside := d.outside*onWire/c.Network.Bandwidth, d.messages*c.Network.MessageCost, 0.0
	onNetwork *= 1 + c.Network.Crowding*max(d.fan-1, 0)
	if c.worst.Bandwidth > 0 {
		onInside = d.inside * onWire / c.worst.Bandwidth
	}
	// A step on the network has Simple's fence, whatever the protocol.
	onLane := float64(d.networkSteps)*simple.Step + float64(d.steps-d.networkSteps)*costs.Step +
		float64(d.ops)*max(costs.Op, simple.Op) + (d.local*slice+d.linked*onWire)/costs.LaneBandwidth

	// Some hops of the longest chain are other ranks' steps, for which this one stands idle.
	crossings := max(p.Hops-p.InsideHops, d.waits)
	forwarding := simple.Step + min(d.outside, 2)*(onWire/c.Network.Bandwidth+c.Network.MessageCost)
	trip := onLane + onNetwork + onProxy + onInside + float64(crossings)*c.Network.Latency + float64(crossings-max(d.waits, 1))*forwarding +
		float64(p.InsideHops)*costs.Hop + float64(max(p.InsideHops-2, 0))*(costs.Step+2*onWire/costs.LaneBandwidth)

	// No more slices are under way than the slots hold, nor than the lag allows where a rank waits for an answer.
	tick := max(onLane, 2*c.Network.Latency/fifo.SimpleDepth)
	if d.waits > 0 || d.lag > 0 {
		tick = max(tick, trip/float64(d.lag+1))
	}
	// With fewer lanes than plans, the load is not spread as the mean has it.
	shared, lanes := max(onNetwork, onProxy, onInside), float64(max(o.Lanes, len(o.Plans)))
	return m.Profile.Launch + trip + (lanes-1)*shared + float64(o.Ticks-1)*max(tick, lanes*shared)
}
