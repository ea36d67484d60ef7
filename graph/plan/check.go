package plan

import (
	"cmp"
	"fmt"
	"slices"

	"tutti/core/coll"
)

// unknownChunk is the chunk of an operation that does not show which it moves.
const unknownChunk = -1

// end is one end of a message.
type end struct {
	op *Op
	// facts is nil in a peer's steps.
	facts *Facts
	// operand is the message's index among the operation's sources or destinations.
	operand int
}

// traffic is a rank's messages with one peer, by space: those that it receives, and those that it sends.
type traffic [Switch - Peer][2][]end

// Check returns one rank's part of a plan that is too large for Verify. It writes only the steps of
// that rank and its peers. It proves that the part is well formed and in bounds, and that the two ends
// of each of its FIFOs agree on the messages and their chunks. That the plan gives the right result
// and cannot deadlock rests on its generator, whose plans Verify passes at smaller sizes.
//
// In an AlltoAll all ranks are peers, and no fact depends on them. Only the first few are compared.
func Check(p *Plan, rank int) (*Part, error) {
	const comparedInAlltoAll = 4
	if err := checkForm(p, MaxRanks); err != nil {
		return nil, err
	}
	part, err := newPart(p, rank)
	if err != nil {
		return nil, err
	}
	var peers []int
	mine := map[int]*traffic{}
	part.eachMessage(func(peer int) *traffic {
		if mine[peer] == nil && (p.Kind != coll.AlltoAll || len(peers) < comparedInAlltoAll) {
			peers, mine[peer] = append(peers, peer), &traffic{}
		}
		return mine[peer]
	})
	for i, step := range part.Steps {
		for j := range step {
			part.Facts[i][j] = p.ownFacts(rank, &step[j])
		}
	}
	for _, peer := range peers {
		if err := p.match(rank, peer, mine[peer]); err != nil {
			return nil, fmt.Errorf("rank %d and rank %d: %w", rank, peer, err)
		}
	}
	for i, step := range part.Facts {
		if j := slices.IndexFunc(step, func(f Facts) bool { return f.Chunk == unknownChunk }); j >= 0 {
			return nil, fmt.Errorf("rank %d, step %d, %v: %w: neither it nor its sender names a chunk", rank, i, part.Steps[i][j], ErrForm)
		}
	}
	return part, nil
}

// eachMessage adds each message between ranks to its peer's traffic, unless that is nil.
func (part *Part) eachMessage(trafficWith func(peer int) *traffic) {
	for i, step := range part.Steps {
		for j := range step {
			for side, operands := range [2][]Operand{step[j].Src, step[j].Dst} {
				for k, o := range operands {
					if !o.Space.IsMessage() || o.Space >= Switch {
						continue
					}
					if t := trafficWith(o.Index); t != nil {
						e := end{op: &step[j], operand: k}
						if part.Facts != nil {
							e.facts = &part.Facts[i][j]
						}
						t[o.Space-Peer][side] = append(t[o.Space-Peer][side], e)
					}
				}
			}
		}
	}
}

// ownFacts returns the facts that an operation shows without its senders.
func (p *Plan) ownFacts(rank int, op *Op) Facts {
	facts := Facts{Final: op.Completes}
	if p.Split > 1 {
		facts.Chunk = p.chunkOf(rank, op)
	}
	if i := slices.IndexFunc(op.Src, func(o Operand) bool { return o.Space == Input }); i >= 0 && len(op.Src) > 1 {
		facts.Raw = 1 << i
	}
	return facts
}

// chunkOf returns the chunk of the call's largest buffer that an operation moves.
func (p *Plan) chunkOf(rank int, op *Op) int {
	inputs, outputs := p.Kind.Extent(p.Ranks, true)
	chunk := unknownChunk
	for _, operands := range [2][]Operand{op.Src, op.Dst} {
		for _, o := range operands {
			switch {
			case o.Space > Output || p.Kind == coll.AlltoAll:
			case o.Space == Input && inputs < outputs, o.Space == Output && outputs < inputs:
				chunk = rank
			default:
				return o.Index
			}
		}
	}
	return chunk
}

// match pairs a rank's messages with a peer's, and completes the facts of those that it receives.
func (p *Plan) match(rank, peer int, mine *traffic) error {
	var theirs traffic
	(&Part{Steps: p.Steps(peer)}).eachMessage(func(other int) *traffic {
		if other != rank {
			return nil
		}
		return &theirs
	})
	for space := range mine {
		for side, here := range mine[space] {
			there := theirs[space][1-side]
			if len(here) != len(there) {
				return fmt.Errorf("%w: one end of a FIFO has %d messages, and the other %d", ErrDeadlock, len(here), len(there))
			}
			// This is the order of one slice's messages.
			for _, ends := range [][]end{here, there} {
				slices.SortStableFunc(ends, func(a, b end) int { return cmp.Compare(a.op.Lag, b.op.Lag) })
			}
			for i, e := range here {
				chunk, theirChunk := p.chunkOf(rank, e.op), p.chunkOf(peer, there[i].op)
				if chunk != theirChunk && chunk != unknownChunk && theirChunk != unknownChunk {
					return fmt.Errorf("%w: %v meets %v", ErrResult, e.op, there[i].op)
				}
				if side == 0 {
					e.learnFrom(there[i].op, theirChunk)
				}
			}
		}
	}
	return nil
}

// learnFrom adds to a receiver's facts what the sender's operation shows.
func (e end) learnFrom(sender *Op, chunk int) {
	if len(e.op.Src) > 1 && len(sender.Src) == 1 && sender.Src[0].Space == Input && !sender.Scales {
		e.facts.Raw |= 1 << e.operand
	}
	if e.facts.Chunk == unknownChunk {
		e.facts.Chunk = chunk
	}
}
