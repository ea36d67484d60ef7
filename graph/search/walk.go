package search

import (
	"cmp"
	"math"
	"slices"

	"tutti/graph/topo"
)

// walk is the state of the depth-first search for one channel.
type walk struct {
	channel  Channel
	visited  []bool
	shuffle  bool     // break ties at random, not by rank
	giveUpAt int      // a value of packer.steps
	choices  []choice // a stack, with the candidates of each position
	scratch  []leg
}

// choice is a stop that fits at a position.
type choice struct {
	stop  int
	worst topo.PathType
	room  float64 // on its fullest link
	tie   uint32
}

func (a choice) compare(b choice) int {
	if a.worst != b.worst {
		return int(a.worst - b.worst)
	}
	if math.Abs(a.room-b.room) > slack {
		return cmp.Compare(b.room, a.room)
	}
	return cmp.Compare(a.tie, b.tie)
}

// findChannel looks for one more channel, for at most steps on each port, and reserves its bandwidth.
func (p *packer) findChannel(steps int, shuffle bool) (Channel, bool) {
	p.shuffle, p.visited = shuffle, make([]bool, len(p.hops))
	ports := p.ports()
	first := 0
	if shuffle {
		first = p.random.IntN(len(ports))
	}
	order := make([]int, len(p.hops))
	for _, port := range slices.Concat(ports[first:], ports[:first]) {
		p.channel, p.giveUpAt = Channel{Ranks: order, In: port, Out: port}, max(0, p.steps-steps)
		if p.steps > 0 && p.extend(0) {
			return p.channel, true
		}
	}
	return Channel{}, false
}

// ports returns the values that a channel's In and Out may have.
func (p *packer) ports() []int {
	if len(p.nics) == 0 {
		return []int{topo.Unset}
	}
	ports := make([]int, len(p.nics))
	for i := range ports {
		ports[i] = i
	}
	return ports
}

// extend fills the channel from a position on. If it cannot, it leaves the links as they were.
func (p *packer) extend(position int) bool {
	if position == len(p.hops) {
		return true
	}
	if p.pattern == Ring && position > 0 && !p.canClose() {
		return false
	}
	base := len(p.choices)
	defer func() { p.choices = p.choices[:base] }()
	p.pushChoices(position)
	for i, end := base, len(p.choices); i < end && p.steps > p.giveUpAt; i++ {
		stop := p.choices[i].stop
		p.visited[stop] = true
		if p.reserve(p.legsAt(position, stop)) && p.extend(position+1) {
			return true
		}
		p.release(p.legsAt(position, stop))
		p.visited[stop] = false
	}
	return false
}

// pushChoices pushes the stops that fit at a position, best first.
func (p *packer) pushChoices(position int) {
	base := len(p.choices)
	for stop, visited := range p.visited {
		if visited {
			continue
		}
		if c, fits := p.assess(p.legsAt(position, stop)); fits {
			c.stop, c.tie = stop, uint32(stop)
			if p.shuffle {
				c.tie = p.random.Uint32()
			}
			p.choices = append(p.choices, c)
		}
		if position == 0 && p.pattern == Ring && len(p.nics) == 0 {
			break // a closed ring is the same from any start
		}
	}
	slices.SortFunc(p.choices[base:], choice.compare)
}

// canClose reports whether any stop that is left could be the last of the ring.
func (p *packer) canClose() bool {
	for stop, visited := range p.visited {
		if !visited {
			if _, fits := p.assess([]leg{p.closingLeg(p.channel, stop)}); fits {
				return true
			}
		}
	}
	return false
}

// legsAt puts a stop at a position and returns the legs that this settles, valid until the next call.
func (p *packer) legsAt(position, stop int) []leg {
	p.channel.Ranks[position] = stop
	p.scratch = p.appendLegs(p.scratch[:0], p.channel, position)
	return p.scratch
}

// assess reports whether each of the legs, taken alone, is allowed and fits.
func (p *packer) assess(legs []leg) (choice, bool) {
	p.steps -= max(1, len(legs))
	c := choice{room: topo.LocalBandwidth}
	for _, l := range legs {
		if c.worst = max(c.worst, l.Type); c.worst > p.farthest {
			return c, false
		}
		for _, link := range l.Links {
			if room := p.spare[link] - p.speed*l.weight(); room < c.room {
				c.room = room
			}
		}
	}
	return c, c.room > -slack
}
