// Package program lowers one rank's part of a verified plan to the records that executors run.
package program

import (
	"encoding/binary"
	"fmt"

	"tutti/core/coll"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Limits of one step, which the kernels' tables set.
const (
	MaxOps   = 2 * coll.MaxRanks
	MaxLinks = 4 * coll.MaxRanks
)

// MaxCodeBytes is the size of the largest Set that the kernels hold.
const MaxCodeBytes = 4500

// NoSource is the LocalPlace of an operation that reads only messages.
const NoSource = 0xff

// The bits of Op.Flags. The lag is above them.
const (
	ReadsOutput = 1 << iota
	WritesOutput
	Final
	Multicasts
	LagShift = 4
)

// Op is a plan.Op. Its receives, then its sends, are consecutive links of the step.
type Op struct {
	FirstLink, Receives, Sends uint8
	// LocalPlace is the number of receives before the source that is a chunk, or NoSource.
	LocalPlace               uint8
	Flags                    uint8
	SourceChunk, OutputChunk uint8
	// ExtentChunk is the chunk whose length the operation has.
	ExtentChunk uint8
}

// Link is one message of a step.
type Link struct {
	Peer   uint8
	IsSend bool
	// IsRaw marks a source that is the peer's input, still to be scaled.
	IsRaw bool
	Lag   uint8
	// LaterLags has bit k set if the step has a later message in this FIFO with lag k.
	LaterLags uint8
	// Multicast is fifo.Summed or fifo.Spread, or 0 for the class of the call's protocol.
	Multicast fifo.Class
	// Earlier counts, in 4 bits for each lag, the step's earlier messages in this FIFO.
	Earlier uint16
}

// Step is a plan.Step.
type Step struct {
	Ops   []Op
	Links []Link
}

// Program is what one rank runs on a lane.
type Program struct {
	Steps []Step
	// MaxLag is the number of ticks that follow the one in which the last slice starts.
	MaxLag int
}

// Lower returns the program of a rank's part.
func Lower(part *plan.Part) (*Program, error) {
	p := &Program{}
	for i, ops := range part.Steps {
		var step Step
		for j, op := range ops {
			step.add(op, part.Facts[i][j])
			p.MaxLag = max(p.MaxLag, op.Lag)
		}
		if len(step.Ops) > MaxOps || len(step.Links) > MaxLinks {
			return nil, fmt.Errorf("step %d is too large: %d operations on %d messages", i, len(step.Ops), len(step.Links))
		}
		step.orderLinks()
		p.Steps = append(p.Steps, step)
	}
	return p, nil
}

func (s *Step) add(op plan.Op, facts plan.Facts) {
	lowered := Op{
		FirstLink: uint8(len(s.Links)), LocalPlace: NoSource,
		Flags: uint8(op.Lag << LagShift), ExtentChunk: uint8(facts.Chunk),
	}
	if facts.Final {
		lowered.Flags |= Final
	}
	for i, from := range op.Src {
		if from.Space == plan.Summed {
			lowered.Flags |= Multicasts
		}
		if from.Space.IsMessage() {
			s.Links = append(s.Links, Link{Peer: uint8(from.Index), Multicast: multicastClass(from.Space), IsRaw: facts.Raw>>i&1 != 0, Lag: uint8(op.Lag)})
			lowered.Receives++
			continue
		}
		lowered.LocalPlace, lowered.SourceChunk = uint8(i), uint8(from.Index)
		if from.Space == plan.Output {
			lowered.Flags |= ReadsOutput
		}
	}
	for _, to := range op.Dst {
		if to.Space == plan.Spread {
			lowered.Flags |= Multicasts
		}
		if to.Space.IsMessage() {
			s.Links = append(s.Links, Link{Peer: uint8(to.Index), Multicast: multicastClass(to.Space), IsSend: true, Lag: uint8(op.Lag)})
			lowered.Sends++
		} else {
			lowered.Flags |= WritesOutput
			lowered.OutputChunk = uint8(to.Index)
		}
	}
	s.Ops = append(s.Ops, lowered)
}

func multicastClass(space plan.Space) fifo.Class {
	return [...]fifo.Class{plan.Summed: fifo.Summed, plan.Spread: fifo.Spread}[space]
}

// orderLinks lets each link find its message's number alone, whichever lags are active in a tick.
// The counts fit, since a verified step has no more messages in a FIFO than the FIFO has slots.
func (s *Step) orderLinks() {
	for i := range s.Links {
		later := &s.Links[i]
		for j := range i {
			if earlier := &s.Links[j]; earlier.Peer == later.Peer && earlier.IsSend == later.IsSend && earlier.Multicast == later.Multicast {
				later.Earlier += 1 << (4 * earlier.Lag)
				earlier.LaterLags |= 1 << later.Lag
			}
		}
	}
}

// Set is the programs of one algorithm for one rank. Lane l runs program l modulo their number.
type Set struct {
	Programs []*Program
	// Code is the programs as the kernels read them: for each an Entry, then their steps' records.
	Code []byte
	// Width is the most operations that any step has.
	Width int
}

// Entry starts a program in Set.Code. Offsets are from the start of the code.
type Entry struct {
	StepsAt       uint16
	Steps, MaxLag uint8
}

// StepEntry locates a step's records in Set.Code.
type StepEntry struct {
	OpsAt, LinksAt uint16
	Ops, Links     uint8
	_              uint16
}

// NewSet encodes programs.
func NewSet(programs []*Program) (*Set, error) {
	set := &Set{Programs: programs}
	entries := make([]Entry, (len(programs)+1)&^1)
	start := binary.Size(entries)
	var body []byte
	put := func(records any) uint16 {
		at := start + len(body)
		body, _ = binary.Append(body, binary.LittleEndian, records)
		return uint16(at)
	}
	for i, p := range programs {
		steps := make([]StepEntry, len(p.Steps))
		for j, step := range p.Steps {
			steps[j] = StepEntry{OpsAt: put(step.Ops), LinksAt: put(step.Links), Ops: uint8(len(step.Ops)), Links: uint8(len(step.Links))}
			set.Width = max(set.Width, len(step.Ops))
		}
		entries[i] = Entry{put(steps), uint8(len(steps)), uint8(p.MaxLag)}
		if len(steps) > 0xff || start+len(body) > MaxCodeBytes {
			return nil, fmt.Errorf("%d programs of %d steps are too large to encode", len(programs), len(steps))
		}
	}
	set.Code, _ = binary.Append(nil, binary.LittleEndian, entries)
	set.Code = append(set.Code, body...)
	return set, nil
}
