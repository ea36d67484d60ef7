package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"tutti/graph/topo"
)

const (
	// searchSteps bounds the legs that a search examines while it packs channels.
	searchSteps = 200_000
	// maxSpeeds bounds the channel bandwidths that share those steps.
	maxSpeeds = 8
)

// merit weighs bandwidth against the number of channels: twice as many must carry 5% more.
func merit(channels int, speed float64) float64 {
	return speed * math.Pow(float64(channels), 0.93)
}

// A packer fits as many channels of one speed as it can into the links. Finding the most is NP-hard, so it
// adds channels greedily, then takes a few out and adds again, until that stops helping or its steps run out.
type packer struct {
	*loadModel
	random   *rand.Rand
	farthest topo.PathType // the worst type of leg allowed
	speed    float64
	spare    []float64 // by link
	steps    int       // left for this speed
	walk
}

func newPacker(m *loadModel) *packer {
	return &packer{loadModel: m, random: rand.New(rand.NewPCG(0, 0)), spare: make([]float64, len(m.links))}
}

// best returns the channels that carry the most.
func (p *packer) best(maxChannels int) []Channel {
	best := p.rate([]Channel{p.firstChannel()})
	speeds := p.speeds()
	for _, speed := range speeds {
		p.restart(speed, searchSteps/len(speeds))
		most := min(maxChannels, int(p.ceiling()/speed+slack))
		toBeat := merit(len(best.Channels), best.Bandwidth) + slack
		if merit(most, speed) < toBeat {
			continue
		}
		if g := p.rate(p.pack(most)); merit(len(g.Channels), g.Bandwidth) > toBeat {
			best = g
		}
	}
	return best.Channels
}

// firstChannel finds the best type of leg that admits a channel, sets farthest to it, and returns the channel.
func (p *packer) firstChannel() Channel {
	var types []topo.PathType
	p.eachRoute(func(route *topo.Path) { types = append(types, route.Type) })
	slices.Sort(types)
	for _, p.farthest = range slices.Compact(types) {
		p.restart(0, searchSteps/8)
		if c, found := p.findChannel(p.steps, false); found {
			return c
		}
	}
	// With very many GPUs the steps may not last for one channel. Any order is valid.
	c := Channel{In: p.ports()[0], Out: p.ports()[0]}
	for stop := range p.hops {
		c.Ranks = append(c.Ranks, stop)
	}
	return c
}

func (p *packer) eachRoute(visit func(*topo.Path)) {
	for from := range p.hops {
		for to := range p.hops {
			visit(&p.hops[from][to])
		}
		for port := range p.nics {
			visit(&p.nics[port][from].In)
			visit(&p.nics[port][from].Out)
		}
	}
}

// speeds returns the channel bandwidths worth trying, widest first: those of the routes, and simple fractions.
func (p *packer) speeds() []float64 {
	var widths []float64
	p.eachRoute(func(route *topo.Path) {
		if route.Type <= p.farthest && len(route.Links) > 0 {
			widths = append(widths, route.Bandwidth)
		}
	})
	slices.Sort(widths)
	widths = slices.Compact(widths)
	multiples := []float64{1, 1. / 2, 1. / 3}
	if p.pattern != Ring {
		multiples = []float64{1, 2, 1. / 2, 2. / 3}
	}
	var speeds []float64
	ceiling := p.ceiling()
	for _, multiple := range multiples {
		for _, width := range widths {
			speed := min(width*multiple, ceiling)
			known := slices.ContainsFunc(speeds, func(s float64) bool { return math.Abs(s-speed) < slack })
			if !known && len(speeds) < maxSpeeds {
				speeds = append(speeds, speed)
			}
		}
	}
	slices.Sort(speeds)
	slices.Reverse(speeds)
	return speeds
}

// ceiling returns a bound on the total bandwidth, from the links on which data leaves each stop or port.
func (p *packer) ceiling() float64 {
	outflow := func(routes []topo.Path) (total float64) {
		var counted []int
		for _, route := range routes {
			if route.Type <= p.farthest && len(route.Links) > 0 && !slices.Contains(counted, route.Links[0]) {
				counted = append(counted, route.Links[0])
				total += p.links[route.Links[0]].Bandwidth
			}
		}
		return total
	}
	if len(p.nics) > 0 {
		var inbound []topo.Path
		for _, routes := range p.nics {
			for _, route := range routes {
				inbound = append(inbound, route.In)
			}
		}
		return outflow(inbound)
	}
	least, sum := math.Inf(1), 0.0
	for _, routes := range p.hops {
		total := outflow(routes)
		least, sum = min(least, total), sum+total
	}
	if p.pattern == Ring {
		return least
	}
	return min(2*least, sum/float64(max(1, len(p.hops)-1))) // the ends of a chain carry half
}

func (p *packer) restart(speed float64, steps int) {
	p.speed, p.steps = speed, steps
	for i, link := range p.links {
		p.spare[i] = link.Bandwidth
	}
}

// pack returns up to most channels that fit together.
func (p *packer) pack(most int) []Channel {
	pairs := len(p.hops) * len(p.hops)
	stepsPerChannel, patience := 16*pairs, 4*pairs
	var best, current []Channel
	for round, lastGain := 0, 0; p.steps > 0 && len(best) < most && round-lastGain < patience; round++ {
		for range min(len(current), 1+p.random.IntN(3)) {
			i := p.random.IntN(len(current))
			p.release(p.legs(current[i]))
			current = slices.Delete(current, i, i+1)
		}
		for len(current) < most {
			c, found := p.findChannel(stepsPerChannel, round > 0)
			if !found {
				break
			}
			current = append(current, c)
		}
		if len(current) > len(best) {
			best, lastGain = slices.Clone(current), round
		}
	}
	return best
}

// reserve takes the legs' bandwidth from the links, and reports whether all had enough.
// The caller releases the legs if they had not.
func (p *packer) reserve(legs []leg) bool {
	fits := true
	for _, l := range legs {
		for _, link := range l.Links {
			p.spare[link] -= p.speed * l.weight()
			fits = fits && p.spare[link] > -slack
		}
	}
	return fits
}

func (p *packer) release(legs []leg) {
	for _, l := range legs {
		for _, link := range l.Links {
			p.spare[link] += p.speed * l.weight()
		}
	}
}
