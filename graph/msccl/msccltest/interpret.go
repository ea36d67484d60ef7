package msccltest

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// Input is the number that Interpret puts in a chunk of a rank's input. No sum of a few gives another.
func Input(rank, chunk int) uint64 { return rand.NewPCG(uint64(rank), uint64(chunk)).Uint64() }

type machine struct {
	chunks   map[spot]uint64
	messages map[[3]int][][]uint64 // by sender, receiver and channel
	// next and signalled count steps, by rank and block.
	next, signalled map[[2]int]int
}

// Interpret sums a file's inputs, out of place and in a random order of steps. It returns the chunks that
// it writes of each rank's output.
func (a Algo) Interpret(random *rand.Rand) map[[2]int]uint64 {
	m := machine{map[spot]uint64{}, map[[3]int][][]uint64{}, map[[2]int]int{}, map[[2]int]int{}}
	var turns []func() bool
	for _, g := range a.GPUs {
		for chunk := range g.Inputs {
			m.chunks[spot{g.ID, "i", chunk}] = Input(g.ID, chunk)
		}
		for _, b := range g.Blocks {
			turns = append(turns, func() bool { return m.advance(g.ID, b) })
		}
	}
	for hasMoved := true; hasMoved; {
		hasMoved = false
		for _, i := range random.Perm(len(turns)) {
			hasMoved = turns[i]() || hasMoved
		}
	}
	outputs := map[[2]int]uint64{}
	for at, value := range m.chunks {
		if at.buffer == "o" {
			outputs[[2]int{at.rank, at.offset}] = value
		}
	}
	return outputs
}

func (m machine) advance(rank int, b Block) bool {
	me, inbox, outbox := [2]int{rank, b.ID}, [3]int{b.Recv, rank, b.Channel}, [3]int{rank, b.Send, b.Channel}
	i := slices.IndexFunc(b.Steps, func(s Step) bool { return s.Index == m.next[me] })
	if i < 0 {
		return false
	}
	s := b.Steps[i]
	isAmong := func(types string) bool { return slices.Contains(strings.Fields(types), s.Type) }
	receives := isAmong("r rcs rrc rrs rrcs")
	if s.DepID >= 0 && m.signalled[[2]int{rank, s.DepID}] <= s.DepStep || receives && len(m.messages[inbox]) == 0 {
		return false
	}
	values := make([]uint64, max(s.Count, 0))
	if receives {
		values, m.messages[inbox] = m.messages[inbox][0], m.messages[inbox][1:]
	}
	for i := range values {
		to := spot{rank, s.DstBuffer, s.DstOffset + i}
		if isAmong("s rrc rrs rrcs cpy re") {
			values[i] += m.chunks[spot{rank, s.SrcBuffer, s.SrcOffset + i}]
		}
		if isAmong("re") {
			values[i] += m.chunks[to]
		}
		if isAmong("r rcs rrc rrcs cpy re") {
			m.chunks[to] = values[i]
		}
	}
	if isAmong("s rcs rrs rrcs") {
		m.messages[outbox] = append(m.messages[outbox], values)
	}
	if m.next[me]++; s.HasDep == 1 {
		m.signalled[me] = m.next[me]
	}
	return true
}
