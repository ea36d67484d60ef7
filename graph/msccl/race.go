package msccl

import (
	"slices"

	"tutti/graph/plan"
)

// memory says which of a file's places are one, in one placement.
type memory struct {
	*File
	isInPlace bool
}

// cell is a chunk of a GPU's memory.
type cell struct {
	rank int
	place
}

// cellOf names the smaller of two buffers that overlap by the larger.
func (m memory) cellOf(rank int, p place) cell {
	inputs, outputs := m.Kind.Extent(m.Ranks, true)
	switch own := rank * m.perCount(); {
	case !m.isInPlace || p.buffer == scratch:
	case inputs == outputs:
		p.buffer = input
	case inputs < outputs && p.buffer == input:
		p = place{output, own + p.offset}
	case inputs > outputs && p.buffer == output:
		p = place{input, own + p.offset}
	}
	return cell{rank, p}
}

// conflict is two steps of different blocks that use one chunk, and of which at least one writes it.
type conflict struct {
	earlier, later *event
	place          place
}

// conflicts returns enough of them that, if each is ordered, all are.
func (m memory) conflicts(order []*event) (found []conflict, err error) {
	type users struct {
		writer  *event
		readers []*event
	}
	cells := map[cell]users{}
	use := func(e *event, first place, isWrite bool) {
		for i := range e.count {
			c := m.cellOf(e.rank, first.plus(i))
			before := cells[c]
			rivals := []*event{before.writer}
			if isWrite {
				rivals, cells[c] = append(rivals, before.readers...), users{writer: e}
			} else {
				cells[c] = users{before.writer, append(before.readers, e)}
			}
			for _, rival := range rivals {
				if rival != nil && rival.block != e.block {
					found = append(found, conflict{rival, e, first.plus(i)})
				}
			}
		}
	}
	for _, e := range order {
		from, to := m.cellOf(e.rank, e.source), m.cellOf(e.rank, e.destination)
		if shift := from.offset - to.offset; e.does(readsSource) && e.does(stores) && from.buffer == to.buffer && shift != 0 && max(shift, -shift) < e.count {
			return nil, faultAt(e, plan.ErrRace, "its source and its destination overlap in part")
		}
		if e.does(readsSource) {
			use(e, e.source, false)
		}
		if e.does(stores) {
			use(e, e.destination, true)
		}
	}
	return found, nil
}

// checkRaces proves that dependencies and messages order each conflict. It follows 64 steps at a time
// through the order, a bit for each.
func (m memory) checkRaces(order []*event) error {
	conflicts, err := m.conflicts(order)
	slices.SortStableFunc(conflicts, func(a, b conflict) int { return a.earlier.serial - b.earlier.serial })
	follows := make([]uint64, len(order)+1) // by serial
	for len(conflicts) > 0 {
		first := conflicts[0].earlier.serial
		clear(follows)
		for _, e := range order[first-1:] {
			follows[e.serial] = 1 << (e.serial - first)
			for _, cause := range [...]*event{e.previous, e.dependency, e.sender} {
				if cause != nil {
					follows[e.serial] |= follows[cause.serial]
				}
			}
		}
		for ; len(conflicts) > 0 && conflicts[0].earlier.serial < first+64; conflicts = conflicts[1:] {
			if c := conflicts[0]; follows[c.later.serial]>>(c.earlier.serial-first)&1 == 0 {
				return faultAt(c.later, plan.ErrRace, "nothing orders its use of %v with that of %v", c.place, c.earlier)
			}
		}
	}
	return err
}
