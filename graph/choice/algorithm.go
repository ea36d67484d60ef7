package choice

import (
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
)

var generators = []algo.Generator{algo.OneShot, algo.TwoShot, algo.Ring, algo.Tree, algo.PAT, algo.NVLS}

func (f Family) String() string { return config.AlgorithmNames[f] }

// isInRankOrder reports whether the family reduces in one step, in the order of ranks.
func (f Family) isInRankOrder() bool { return f == OneShot || f == TwoShot }

func (f Family) roundsOnce() bool { return f.isInRankOrder() || f == NVLS }

// Algorithm is the plans that run side by side in one call: lane l runs plan l modulo their number.
type Algorithm struct {
	Family Family
	Plans  []*plan.Plan
	load   *load
	// pipelined is the form for calls of several ticks. It is nil if there is no other.
	pipelined *Algorithm
	// lockstep is the form for ranks that meet at a turnstile after each tick, or nil.
	lockstep *Algorithm
}

// Verify verifies the plans.
func (a *Algorithm) Verify() ([]*plan.Verified, error) {
	verified := make([]*plan.Verified, len(a.Plans))
	for i, p := range a.Plans {
		v, err := plan.Verify(p, fifo.SimpleDepth)
		if err != nil {
			return nil, fmt.Errorf("the %v plan for %v: %w", a.Family, p.Kind, err)
		}
		if a.Family.isInRankOrder() && !v.InOneStep {
			return nil, fmt.Errorf("the %v plan for %v does not reduce in one step", a.Family, p.Kind)
		}
		verified[i] = v
	}
	return verified, nil
}

// algorithmsFor writes each family's algorithm for a call, where it has one.
func (c *Chooser) algorithmsFor(kind coll.Kind, root int) []*Algorithm {
	key := [2]int{int(kind), root}
	if c.algorithms[key] != nil {
		return c.algorithms[key]
	}
	for family := range Family(len(generators)) {
		if family == NVLS && !c.machine.CanMulticast {
			continue
		}
		if algorithm := c.write(family, algo.Request{Kind: kind, Root: root}); algorithm != nil {
			if pipelined := c.write(family, algo.Request{Kind: kind, Root: root, Pipelined: true}); pipelined.load.lag > 0 {
				algorithm.pipelined = pipelined
			}
			if c.machine.HasTurnstile && family.isInRankOrder() {
				algorithm.lockstep = c.write(family, algo.Request{Kind: kind, Root: root, Pipelined: true, Lockstep: true})
			}
			c.algorithms[key] = append(c.algorithms[key], algorithm)
		}
	}
	return c.algorithms[key]
}

func (c *Chooser) write(family Family, request algo.Request) *Algorithm {
	request.Order = InOrder(c.machine.Ranks())
	shape, shapes := &request.Order, [][]int{request.Order}
	switch family {
	case Ring:
		shapes = c.machine.rings
	case Tree:
		shape, shapes = &request.Parents, c.machine.trees
	}
	algorithm := &Algorithm{Family: family}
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
