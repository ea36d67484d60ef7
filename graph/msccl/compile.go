package msccl

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"tutti/graph/choice"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// maxPlans bounds the plans of one file. The routes of any further ones go unused.
const maxPlans = 128

var errTooLarge = errors.New("too large")

// Algorithm is a file that has passed, with its plans. They serve calls both in place and out of place.
type Algorithm struct {
	Header
	Path string
	// Root is that of a rooted collective, and otherwise 0.
	Root    int
	Reduces bool
	// Digest is the same for files that differ only in how they are saved.
	Digest uint64
	*choice.Given
}

// Compile proves that a file ends, has no race, and gives its collective's result in each placement that
// it claims. It then writes the plans, and verifies those.
func (f *File) Compile() (*Algorithm, error) {
	order, err := f.order()
	if err != nil {
		return nil, err
	}
	a := &Algorithm{Header: f.Header, Digest: f.digest(), Given: &choice.Given{Label: f.Name}}
	var first *evaluation
	for _, m := range f.memories() {
		v, err := m.run(order)
		if err == nil && first == nil {
			first, a.Root, a.Reduces = v, v.root(), v.reduces
		}
		if err == nil && !f.IsCustom {
			err = v.checkResult(a.Root)
		}
		if fault, isFault := errors.AsType[*Fault](err); isFault {
			if m.isInPlace {
				fault.error = fmt.Errorf("in place: %w", fault.error)
			}
			return nil, fault
		}
	}
	plans, err := first.plans(a.Root)
	for i := 0; err == nil && i < len(plans); i++ {
		a.Plans = append(a.Plans, nil)
		a.Plans[i], err = plan.Verify(plans[i], fifo.SimpleDepth)
	}
	if err != nil {
		return nil, fmt.Errorf("it cannot be made a plan: %w", err)
	}
	return a, nil
}

func (m memory) run(order []*event) (*evaluation, error) {
	if err := m.checkRaces(order); err != nil {
		return nil, err
	}
	return m.evaluate(order)
}

// memories lists the placements to check. The API does not say how a custom collective's buffers overlap,
// so they are taken to be one only where no GPU declares both.
func (f *File) memories() (all []memory) {
	if f.IsCustom {
		hasBoth := slices.ContainsFunc(f.gpus, func(g *gpu) bool { return g.chunks[input] > 0 && g.chunks[output] > 0 })
		return []memory{{f, f.InPlace && !f.OutOfPlace && !hasBoth}}
	}
	if f.OutOfPlace {
		all = append(all, memory{f, false})
	}
	if f.InPlace {
		all = append(all, memory{f, true})
	}
	return all
}

func (f *File) digest() uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, f.Header)
	for _, g := range f.gpus {
		fmt.Fprint(hash, g.chunks)
	}
	for _, s := range f.steps() {
		fmt.Fprintln(hash, s.rank, s.id, s.send, s.recv, s.channel, s.action, s.source, s.destination, s.count, s.depID, s.depStep, s.signals)
	}
	return hash.Sum64()
}

// plans writes plans that take the slices of a call in turn.
//
// The chunks of a count never mix, so the route of any of them serves any element. Routes that repeat are
// kept in their proportions. Where a buffer is one count, a plan takes up to one route for each rank.
func (v *evaluation) plans(root int) (plans []*plan.Plan, err error) {
	if v.IsCustom {
		p, err := v.customPlan()
		return []*plan.Plan{p}, err
	}
	routes, err := v.distinctRoutes(root)
	if err != nil {
		return nil, err
	}
	split := 1
	if inputs, outputs := v.Kind.Extent(v.Ranks, true); inputs == outputs && inputs == 1 {
		split = v.Ranks
		for len(routes)%split != 0 {
			split--
		}
		v.spreadOwners(routes, root)
	}
	for group := range slices.Chunk(routes[:min(len(routes), maxPlans*split)], split) {
		p, err := v.planOf(group, root)
		if err != nil {
			return nil, err
		}
		plans = append(plans, p)
	}
	return plans, nil
}

// planOf writes the plan in which some of the count's chunks take their routes side by side.
func (v *evaluation) planOf(chunks []int, root int) (*plan.Plan, error) {
	inPlan := func(chunk int) int { return chunk/v.perCount() + slices.Index(chunks, chunk%v.perCount()) }
	f := newFlow(inPlan)
	for rank := range v.Ranks {
		_, outputs := v.Kind.Extent(v.Ranks, rank == root)
		for part := range outputs {
			for _, chunk := range chunks {
				// Each rank starts with another peer.
				chunk += (rank + 1 + part) % outputs * v.perCount()
				f.deliver(v.at(rank, place{output, chunk}).value, inPlan(chunk))
			}
		}
	}
	p := &plan.Plan{Kind: v.Kind, Root: root, Split: len(chunks), Ranks: v.Ranks}
	return p, f.schedule(p)
}

// distinctRoutes returns as few of the count's chunks as have all its routes in their proportions.
func (v *evaluation) distinctRoutes(root int) ([]int, error) {
	shapes, counts := make([]string, v.perCount()), map[string]int{}
	for chunk := range shapes {
		p, err := v.planOf([]int{chunk}, root)
		if err != nil {
			return nil, err
		}
		shapes[chunk] = p.Operations()
		counts[shapes[chunk]]++
	}
	divisor := 0
	for _, count := range counts {
		for count != 0 {
			divisor, count = count, divisor%count
		}
	}
	var chunks []int
	for chunk, shape := range shapes {
		if counts[shape]%divisor == 0 {
			chunks = append(chunks, chunk)
		}
		counts[shape]--
	}
	return chunks, nil
}

// spreadOwners orders routes so that those of a plan are completed by different ranks, where they can be.
func (v *evaluation) spreadOwners(chunks []int, root int) {
	places, owned := map[int]int{}, make([]int, v.Ranks)
	for _, chunk := range chunks {
		result := v.at(root, place{output, chunk}).value
		for len(result.operands) == 1 {
			result = result.operands[0]
		}
		places[chunk] = owned[result.rank]*v.Ranks + result.rank
		owned[result.rank]++
	}
	slices.SortFunc(chunks, func(a, b int) int { return places[a] - places[b] })
}

// customPlan keeps all chunks where the file has them.
func (v *evaluation) customPlan() (*plan.Plan, error) {
	custom, f, total := &plan.Custom{}, newFlow(func(chunk int) int { return chunk }), 0
	for rank, g := range v.gpus {
		inputs, outputs := g.chunks[input], g.chunks[output]
		if v.isInPlace {
			inputs, outputs = inputs+outputs, inputs+outputs
		}
		if total += inputs + outputs; total > maxMoves {
			return nil, fmt.Errorf("%w: its buffers have more than %d chunks in all", errTooLarge, maxMoves)
		}
		weights := make([]uint64, outputs)
		for chunk := range weights {
			if result := v.at(rank, place{output, chunk}).value; result != nil {
				weights[chunk] = result.weight
				f.deliver(result, chunk)
			}
		}
		custom.Inputs, custom.Outputs = append(custom.Inputs, inputs), append(custom.Outputs, weights)
	}
	p := &plan.Plan{Kind: v.Kind, Split: 1, Ranks: v.Ranks, Custom: custom}
	return p, f.schedule(p)
}
