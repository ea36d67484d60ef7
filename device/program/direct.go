package program

import (
	"errors"
	"slices"

	"tutti/graph/plan"
)

// Direct is the class of a link that reads a chunk of its peer's input, or writes one of its output. The
// chunk's number is in Earlier.
const Direct = Held + 1

var errNeedsSlots = errors.New("a message of the plan can neither be read at its source nor written to its destination")

// NewDirectSet rewrites a rank's part of a plan to need no slots. A message
// that is a copy of its sender's input is read there instead, and one that is only copied to its
// receiver's output is written there. What is left is one step, so no chunk that one operation writes may be
// touched by another.
func NewDirectSet(p *plan.Plan, part *plan.Part, rank int) (*Set, error) {
	var step Step
	received, sent := map[int]int{}, map[int]int{}
	for i, ops := range part.Steps {
		for j, op := range ops {
			var chunks []int
			kept, isPushed := plan.Op{Src: op.Src}, false
			for _, from := range op.Src {
				if from.Space != plan.Peer {
					continue
				}
				m := findMessage(p, from.Index, rank, received[from.Index])
				received[from.Index]++
				if m.isPulled(p) {
					chunks = append(chunks, m.sender.Src[0].Index)
				} else if isPushed = m.canBePushed(); !isPushed {
					return nil, errNeedsSlots
				}
			}
			for _, to := range op.Dst {
				if to.Space == plan.Peer {
					m := findMessage(p, rank, to.Index, sent[to.Index])
					if sent[to.Index]++; m.isPulled(p) {
						continue
					} else if !m.canBePushed() {
						return nil, errNeedsSlots
					}
					chunks = append(chunks, m.receiver.Dst[0].Index)
				}
				kept.Dst = append(kept.Dst, to)
			}
			if isPushed || kept.Dst == nil {
				continue
			}
			step.add(kept, part.Facts[i][j], func(o plan.Operand) uint16 { return uint16(o.Index) })
			for k, chunk := range chunks {
				link := &step.Links[len(step.Links)-len(chunks)+k]
				link.Multicast, link.Earlier = Direct, uint16(chunk)
			}
		}
	}
	return NewSet([]*Program{{Steps: []Step{step}}}), nil
}

// message is the operations at the two ends of one.
type message struct {
	from             int
	sender, receiver plan.Op
}

func findMessage(p *plan.Plan, from, to, number int) message {
	using := func(rank int, uses func(plan.Op) bool) plan.Op {
		return slices.DeleteFunc(slices.Concat(p.Steps(rank)...), func(op plan.Op) bool { return !uses(op) })[number]
	}
	return message{
		from,
		using(from, func(op plan.Op) bool { return slices.Contains(op.Dst, plan.Rank(to)) }),
		using(to, func(op plan.Op) bool { return slices.Contains(op.Src, plan.Rank(from)) }),
	}
}

func (m message) canBePushed() bool {
	return len(m.receiver.Src) == 1 && len(m.receiver.Dst) == 1 && m.receiver.Dst[0].Space == plan.Output
}

// isPulled prefers writing, except where that would leave all the work to a root.
func (m message) isPulled(p *plan.Plan) bool {
	return len(m.sender.Src) == 1 && m.sender.Src[0].Space == plan.Input && (!m.canBePushed() || p.Kind.Rooted() && m.from == p.Root)
}
