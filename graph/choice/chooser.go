package choice

import (
	"cmp"
	"fmt"
	"slices"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/graph/algo"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// family is a generator, at its place in config.AlgorithmNames.
type family struct {
	generate algo.Generator
	// orders gives the orders of ranks to write a plan for. Nil means the ranks' own order.
	orders func(*Machine) [][]int
	// inOneStep holds if its plans reduce in one step. It is checked when they are verified.
	inOneStep bool
}

var families = []family{
	{generate: algo.OneShot, inOneStep: true},
	{generate: algo.TwoShot, inOneStep: true},
	{generate: algo.Ring, orders: func(m *Machine) [][]int { return m.Rings }},
}

// Algorithm is the plans that run side by side in one call: lane l runs plan l modulo their number.
type Algorithm struct {
	Name   string
	Plans  []*plan.Plan
	Load   Load
	family int
	// pipelined is the form for calls of several ticks. It is nil if there is no other.
	pipelined *Algorithm
}

// Verify verifies the plans.
func (a *Algorithm) Verify() ([]*plan.Verified, error) {
	verified := make([]*plan.Verified, len(a.Plans))
	for i, p := range a.Plans {
		v, err := plan.Verify(p, fifo.SimpleDepth)
		if err != nil {
			return nil, fmt.Errorf("the %s plan for %v: %w", a.Name, p.Kind, err)
		}
		if families[a.family].inOneStep && !v.InOneStep {
			return nil, fmt.Errorf("the %s plan for %v does not reduce in one step", a.Name, p.Kind)
		}
		verified[i] = v
	}
	return verified, nil
}

// Call is what a choice depends on.
type Call struct {
	Kind coll.Kind
	Root int
	// Bytes is the size of the call's count.
	Bytes uint64
	// Type and Op are zero for a call that only copies.
	Type coll.Type
	Op   coll.Op
}

// Option is one way to run a call.
type Option struct {
	*Algorithm
	Protocol fifo.Protocol
	// Burst holds the plan's stages if the call runs as one burst.
	Burst plan.Stages
	Cut
	// Microseconds is the predicted time.
	Microseconds float64
}

// Chooser makes one communicator's choices. It is not safe for concurrent use.
type Chooser struct {
	machine    *Machine
	geometry   fifo.Geometry
	limits     Limits
	algorithms map[[2]int][]*Algorithm // by kind and root
}

// New returns a Chooser for FIFOs of a geometry.
func New(machine *Machine, geometry fifo.Geometry, limits Limits) *Chooser {
	return &Chooser{machine, geometry, limits, map[[2]int][]*Algorithm{}}
}

// Options returns the ways that the limits allow, the fastest first. There is at least one.
func (c *Chooser) Options(call Call) []Option {
	if c.machine.Ranks() == 1 {
		return []Option{c.Copy(call.Bytes)}
	}
	var options []Option
	for _, algorithm := range c.algorithmsFor(call.Kind, call.Root) {
		for protocol := range fifo.Protocols {
			// Only Simple carries a factor that differs by rank.
			if c.geometry.SlotBytes[fifo.Collective.With(protocol)] > 0 && (protocol == fifo.Simple || call.Op != coll.PreMulSum) {
				options = append(options, c.option(algorithm, protocol, call.Bytes))
			}
		}
	}
	if c.limits.Invariant && call.Kind.Reduces() {
		options = keep(options, func(o Option) bool { return families[o.family].inOneStep })
	}
	options = keep(options, func(o Option) bool { return c.limits.Algorithms[call.Kind].Has(o.family) })
	if call.Kind.Reduces() && c.machine.Routes == nil {
		// Rounding at each hop is a price to pay only for sparing links.
		options = keep(options, func(o Option) bool { return families[o.family].inOneStep })
	}
	options = keep(options, func(o Option) bool { return c.limits.Protocols[call.Kind].Has(int(o.Protocol)) })
	slices.SortStableFunc(options, func(a, b Option) int { return cmp.Compare(a.Microseconds, b.Microseconds) })
	return options
}

// keep returns the options that are allowed, or all of them if none is.
func keep(options []Option, isAllowed func(Option) bool) []Option {
	if !slices.ContainsFunc(options, isAllowed) {
		return options
	}
	return slices.DeleteFunc(options, func(o Option) bool { return !isAllowed(o) })
}

func (c *Chooser) option(algorithm *Algorithm, protocol fifo.Protocol, bytes uint64) Option {
	if split := uint64(algorithm.Plans[0].Split); split > 1 {
		bytes = roundUp(ceilDiv(bytes, split), 128)
	}
	lanes := c.geometry.Lanes
	if plans := len(algorithm.Plans); lanes > plans {
		lanes -= lanes % plans
	}
	load := &algorithm.Load
	if burst := fifo.LL.Payload(c.geometry.BurstSlotBytes); protocol == fifo.LL && algorithm.Plans[0].Stages != 0 && bytes <= uint64(lanes*burst) {
		costs := c.machine.Profile.Burst
		cut := cutUp(bytes, lanes, costs.MinSliceBytes, burst)
		return Option{algorithm, protocol, algorithm.Plans[0].Stages, cut, c.machine.time(load, protocol, costs, cut, false)}
	}
	costs := c.machine.Profile.Protocols[protocol]
	cut := cutUp(bytes, lanes, costs.MinSliceBytes, c.geometry.Payload(fifo.Collective.With(protocol)))
	isPipelined := cut.Ticks > 1 && algorithm.pipelined != nil
	if isPipelined {
		algorithm = algorithm.pipelined
	}
	return Option{algorithm, protocol, 0, cut, c.machine.time(load, protocol, costs, cut, isPipelined)}
}

// Copy returns the way to copy within one rank.
func (c *Chooser) Copy(bytes uint64) Option {
	key := [2]int{int(coll.Collectives)}
	if c.algorithms[key] == nil {
		alone := algo.OneShot(algo.Request{Kind: coll.AllReduce, Order: []int{0}})
		c.algorithms[key] = []*Algorithm{{Name: "Copy", Plans: []*plan.Plan{alone}}}
	}
	costs := c.machine.Profile.Protocols[fifo.Simple]
	cut := cutUp(bytes, c.geometry.Lanes, 8*costs.MinSliceBytes, 1<<20)
	return Option{c.algorithms[key][0], fifo.Simple, 0, cut, c.machine.Profile.Launch + 2*float64(bytes)/float64(cut.Lanes)/costs.LaneBandwidth}
}

// Transfer returns the way to send bytes. Both ends find the same one.
func (c *Chooser) Transfer(bytes uint64) (fifo.Protocol, Cut) {
	protocol := fifo.Simple
	allowed := c.limits.Protocols[coll.AlltoAll]
	isSmall := bytes <= uint64(c.geometry.Lanes*c.geometry.Payload(fifo.Exchange.With(fifo.LL)))
	// An empty LL message would have no line to carry its flag.
	if bytes > 0 && isSmall && allowed.Has(int(fifo.LL)) {
		protocol = fifo.LL
	}
	minSlice := c.machine.Profile.Protocols[protocol].MinSliceBytes
	return protocol, cutUp(bytes, c.geometry.Lanes, minSlice, c.geometry.Payload(fifo.Exchange.With(protocol)))
}

func (c *Chooser) algorithmsFor(kind coll.Kind, root int) []*Algorithm {
	key := [2]int{int(kind), root}
	if c.algorithms[key] == nil {
		for family := range families {
			if algorithm := c.write(family, algo.Request{Kind: kind, Root: root}); algorithm != nil {
				pipelined := c.write(family, algo.Request{Kind: kind, Root: root, Pipelined: true})
				if pipelined.Load.steps < algorithm.Load.steps {
					algorithm.pipelined = pipelined
				}
				c.algorithms[key] = append(c.algorithms[key], algorithm)
			}
		}
	}
	return c.algorithms[key]
}

// write returns a family's algorithm for a request, or nil if it has none.
func (c *Chooser) write(family int, request algo.Request) *Algorithm {
	orders := [][]int{InOrder(c.machine.Ranks())}
	if families[family].orders != nil {
		orders = families[family].orders(c.machine)
	}
	algorithm := &Algorithm{Name: config.AlgorithmNames[family], family: family}
	for _, request.Order = range orders[:min(len(orders), c.geometry.Lanes)] {
		if p := families[family].generate(request); p != nil {
			algorithm.Plans = append(algorithm.Plans, p)
		}
	}
	if algorithm.Plans == nil {
		return nil
	}
	algorithm.Load = c.machine.loadOf(algorithm.Plans)
	return algorithm
}

// InOrder returns the ranks from 0 up.
func InOrder(ranks int) []int {
	order := make([]int, ranks)
	for rank := range order {
		order[rank] = rank
	}
	return order
}
