package choice

import (
	"errors"
	"fmt"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/graph/algo"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Family is an algorithm's place in config.AlgorithmNames.
type Family int

// The families.
const (
	OneShot Family = iota
	TwoShot
	Ring
	Tree
	PAT
	NVLS
	NVLSTree
	CollNetDirect
	CollNetChain
	Halving
	MSCCL
)

// generators has the families that serve one node.
var generators = []algo.Generator{algo.OneShot, algo.TwoShot, algo.Ring, algo.Tree, algo.PAT, algo.NVLS}

func (f Family) String() string { return config.AlgorithmNames[f] }

// Multicasts reports whether the family needs multicast memory.
func (f Family) Multicasts() bool { return f == NVLS || f == NVLSTree }

// Algorithm is the plans that run side by side in one call: lane l runs plan l modulo their number,
// unless it Rotates.
type Algorithm struct {
	Family Family
	Plans  []*plan.Plan
	// LinkLanes is the number of lanes that its links to other nodes need. It runs on no more.
	LinkLanes int
	// UsesSwitch is set if its plans have messages of plan.Switch.
	UsesSwitch bool

	// variant tells apart the algorithms of a family across nodes, and those from files.
	variant string
	// verified has the Plans of a Given.
	verified []*plan.Verified
	// isInRankOrder is set if it reduces in one step, in the order of ranks.
	isInRankOrder bool
	// One node has a load, and several a demand.
	load   *load
	demand *demand
	// pipelined is the form for calls of several ticks. It is nil if there is no other.
	pipelined *Algorithm
	// lockstep is the form for ranks that meet at a turnstile after each tick, or nil.
	lockstep *Algorithm
}

// Name is the family's, and the variant's if the family has several.
func (a *Algorithm) Name() string {
	if a.variant == "" {
		return a.Family.String()
	}
	return fmt.Sprintf("%v (%s)", a.Family, a.variant)
}

func (a *Algorithm) roundsOnce() bool { return a.isInRankOrder || a.Family == NVLS && !a.UsesSwitch }

// maxWholeRanks is the size of the largest plan that each rank verifies whole.
const maxWholeRanks = 32

// For returns a rank's part of each plan, from plan.Verify up to 32 ranks and from plan.Check above.
func (a *Algorithm) For(rank int) ([]*plan.Part, error) {
	parts := make([]*plan.Part, len(a.Plans))
	for i, p := range a.Plans {
		var err error
		if a.verified != nil {
			parts[i] = a.verified[i].Parts[rank]
		} else if parts[i], err = a.partOf(p, rank); err != nil {
			return nil, fmt.Errorf("the %v plan for %v: %w", a.Name(), p.Kind, err)
		}
	}
	return parts, nil
}

func (a *Algorithm) partOf(p *plan.Plan, rank int) (*plan.Part, error) {
	if p.Ranks > maxWholeRanks {
		return plan.Check(p, rank)
	}
	v, err := plan.Verify(p, fifo.SimpleDepth)
	switch {
	case err != nil:
		return nil, err
	case a.isInRankOrder && !v.InOneStep:
		return nil, errors.New("it does not reduce in one step")
	case !v.SameBits:
		return nil, errors.New("its ranks may get different bits")
	}
	return v.Parts[rank], nil
}

// algorithmsFor returns the algorithms that serve a call.
func (c *Chooser) algorithmsFor(kind coll.Kind, root int) []*Algorithm {
	key := [2]int{int(kind), root}
	switch {
	case c.algorithms[key] != nil:
	case c.machine.cluster != nil:
		c.algorithms[key] = c.writeAcross(kind, root)
	default:
		c.algorithms[key] = c.writeInside(kind, root)
	}
	return c.algorithms[key]
}

// writeInside writes each family's algorithm for a call on one node, where it has one.
func (c *Chooser) writeInside(kind coll.Kind, root int) (algorithms []*Algorithm) {
	for family := range Family(len(generators)) {
		if family == NVLS && !c.machine.CanMulticast {
			continue
		}
		if algorithm := c.write(family, algo.Request{Kind: kind, Root: root}); algorithm != nil {
			if pipelined := c.write(family, algo.Request{Kind: kind, Root: root, Pipelined: true}); pipelined.load.lag > 0 {
				algorithm.pipelined = pipelined
			}
			if c.machine.HasTurnstile && algorithm.isInRankOrder {
				algorithm.lockstep = c.write(family, algo.Request{Kind: kind, Root: root, Pipelined: true, Lockstep: true})
			}
			algorithms = append(algorithms, algorithm)
		}
	}
	return algorithms
}

func (c *Chooser) write(family Family, request algo.Request) *Algorithm {
	request.Order = algo.InOrder(c.machine.Ranks())
	shape, shapes := &request.Order, [][]int{request.Order}
	switch family {
	case Ring:
		shapes = c.machine.rings
	case Tree:
		shape, shapes = &request.Parents, c.machine.trees
	}
	algorithm := &Algorithm{Family: family, LinkLanes: c.geometry.Lanes, isInRankOrder: family <= TwoShot}
	for _, *shape = range shapes[:min(len(shapes), c.geometry.Lanes)] {
		p := generators[family](request)
		if p == nil {
			return nil
		}
		algorithm.Plans = append(algorithm.Plans, p)
	}
	algorithm.load = c.machine.loadOf(algorithm.Plans)
	return algorithm
}
